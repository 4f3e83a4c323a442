"""Small made-up files in the shapes of LoCoMo, LongMemEval and the bench's own suite. They hold nothing of either."""

import json
import re
from io import BytesIO

from trials.core.tasks.recall.conversations.files import read_conversations

# Two speakers, a pet, its name, and a town.
_CASTS = [("Ines", "Tomas", "ferret", "Biscuit", "Varna"), ("Oda", "Rafi", "heron", "Stilts", "Turku")]
_CASTS += [("Wen", "Bola", "tortoise", "Gravel", "Lyon")]


def _conversation(first, second, pet, name, town):
    def session(number, *texts):
        speakers = enumerate(zip([first, second] * len(texts), texts, strict=False), 1)
        return [{"speaker": who, "dia_id": f"D{number}:{place}", "text": text} for place, (who, text) in speakers]

    opening = session(1, f"I adopted a {pet} and named it {name}.", "What a fine choice!", "I also took up rowing.")
    opening[1] |= {"blip_caption": "a photo of a wicker basket", "img_url": ["basket.png"]}
    return {
        "speaker_a": first,
        "speaker_b": second,
        # Out of order, as a sort by text would leave them.
        "session_10": session(10, "Fencing is my newest hobby.", "My sourdough failed 3 times.", "Goodbye for now."),
        "session_10_date_time": "12:05 am on 2 June, 2031",
        "session_1": opening,
        "session_1_date_time": "9:30 am on 4 March, 2031",
        "session_2": session(2, "It rained all week here.", f"Yesterday I moved to {town}, by the water."),
        "session_2_date_time": "1:15 pm on 11 April, 2031",
        "session_11_date_time": "8:00 pm on 9 June, 2031",
    }


def _questions(first, second, pet, name, town):
    rows = [
        (f"Which hobbies does {first} have?", "rowing, fencing", 1, ["D1:3", "D10:1"]),
        (f"When did {second} move to {town}?", "10 April 2031", 2, ["D2:2"]),
        (f"Would {first} enjoy a zoo?", "Likely yes; they keep an animal", 3, ["D1:1"]),
        (f"What is the name of the {pet}?", name, 4, ["D1:1"]),
        (f"How often did the sourdough of {second} fail?", 3, 4, ["D10:2"]),
    ]
    asked = [dict(zip(("question", "answer", "category", "evidence"), row, strict=True)) for row in rows]
    trap = {"question": f"Which pet did {second} adopt?", "adversarial_answer": pet, "category": 5}
    return [*asked, trap | {"evidence": ["D1:1"]}]


def locomo():
    """Three conversations of eight turns. The first has one question twice, which makes 19 in all."""
    samples = [
        {"sample_id": f"talk-{number}", "conversation": _conversation(*cast), "qa": _questions(*cast)}
        | {"session_summary": {"session_1_summary": "ANNOTATION"}}
        for number, cast in enumerate(_CASTS)
    ]
    samples[0]["qa"].append(dict(samples[0]["qa"][3]))
    return samples


def errata():
    return [
        {"question_id": "locomo_0_qa1", "error_type": "TEMPORAL_ERROR", "question": "When did Tomas move to Varna?"},
        {"question_id": "locomo_1_qa3", "error_type": "WRONG_CITATION"},
    ]


def instance(name, category, question, answer, fact):
    """Its sessions are out of order, share an id, and end after the question."""
    filler = [{"role": "user", "content": "Suggest a soup."}, {"role": "assistant", "content": ""}]
    holding = [{"role": "user", "content": fact, "has_answer": True}, {"role": "assistant", "content": "Noted."}]
    return {
        "question_id": name,
        "question_type": category,
        "question": question,
        "answer": answer,
        "question_date": "2031/03/09 (Sun) 18:00",
        "haystack_dates": ["2031/03/10 (Mon) 07:00", "2031/03/04 (Tue) 09:30", "2031/03/02 (Sun) 21:45"],
        "haystack_session_ids": ["chat_7", f"answer_{name}", "chat_7"],
        "haystack_sessions": [[{"role": "user", "content": "Any news?"}], holding, filler],
        "answer_session_ids": [f"answer_{name}"],
    }


def longmemeval():
    return [
        instance("kettles", "multi-session", "How many kettles do I own?", 4, "That makes 4 kettles."),
        instance("kettles_abs", "multi-session", "How many woks do I own?", "No wok came up.", "I own 2 kettles."),
        instance("film", "single-session-preference", "Pick a film for me.", "They want a comedy.", "I love farces."),
        instance("bike", "knowledge-update", "What colour is my bike?", "teal", "I repainted my bike teal."),
    ]


def own_suite():
    turns = [
        {"id": "t1", "speaker": "Ines", "date": "2031-03-04", "text": "The ferry costs 12.50."},
        {"speaker": "Tomas", "date": "2031-03-05 09:30", "text": "That is steep."},
    ]
    case = {"id": "fare", "conversation": "trip", "question": "What is the fare?", "expected": "12.50"}
    return {
        "format": "revbench-recall",
        "version": 2,
        "name": "trips",
        "conversations": [{"id": "trip", "turns": turns}],
        "cases": [case | {"category": "prices", "date": "2031-04-01", "evidence": ["t1"]}],
    }


def loaded(document, filename="talks.json"):
    data = document if isinstance(document, bytes) else json.dumps(document, indent=1).encode()
    return read_conversations(BytesIO(data), filename)


def gold_reader(document, ending=""):
    """A `draft` that knows the answers of a file in either benchmark's shape, and reads no evidence."""
    answers = {}
    for item in document:
        for asked in item.get("qa", [item]):
            has_none = asked.get("category") == 5 or asked.get("question_id", "").endswith("_abs")
            answer = None if has_none else str(asked["answer"])
            answers[asked["question"]] = answer.partition(";")[0] if asked.get("category") == 3 else answer

    def draft(asked):
        answer = answers.get(asked["question"].partition("\nThe question is asked on")[0])
        return json.dumps({"answer": answer and answer + ending})

    return draft


def words_in(text):
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def search_by_overlap(server):
    """Makes a `MemoryServer` give the keys of the turns that share a long word with the question, newest first."""

    def search(space, query, **_):
        found = [message for message in server.spaces[space] if words_in(message["text"]) & words_in(query)]
        if server.retell:
            return {"items": list(map(server.retell, reversed(found)))}
        return {"keys": [message["key"] for message in reversed(found)]}

    server.search = search
    return server


def name_every_turn(server):
    """Makes a `MemoryServer` give one word, and say that it came from all that it was given."""

    def search(space, **_):
        return {"items": [{"text": "Everything.", "sources": [message["key"] for message in server.spaces[space]]}]}

    server.search = search
