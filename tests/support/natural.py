"""A made-up chat, and a scripted writer and checker. They test the bench's checks, and measure no model."""

import json
import re
import threading
from functools import cache

import msgspec

from tests.support.threads import Reader
from trials.core.formats.chat_logs import parse_chat
from trials.core.memory.packet import render
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.generator.threads.background import Chat
from trials.core.tasks.revision.rewording import requests
from trials.core.tasks.revision.rewording.work import Reply, Rewording

# Every message of the made-up chat has this word, and no generated one does.
SECRET_WORD = "zygomorph"
# What the scripted writer puts before a message. The scripted checker reads the last two as their words say.
FAITHFUL, NEGATED, CERTAIN = "so:", "untrue:", "definitely:"


def irc_log(lines=400):
    return "".join(f"[10:{n % 60:02}] <nick{'abc'[n % 3]}> {SECRET_WORD} remark {n}\n" for n in range(lines)).encode()


@cache
def private_threads():
    chat = Chat(parse_chat({"log.txt": irc_log()}), 0.3)
    return generate_corpus("private", 2, 300, "private", style="thread", chat=chat)


@cache
def one_family(level="full"):
    return generate_corpus("source", 1, 300, level, style="thread", level=level)


def faithful(message, attempt):
    return FAITHFUL + message["text"]


class Models:
    """Answers the writer's and the checker's requests. `write` takes a message and the number of its try.

    The checker knows what each original means, by its text. It takes any other wording to say nothing.
    """

    def __init__(self, corpus, write=faithful):
        self.write = write
        self.answer = Reader(corpus)
        self.tries = {}
        self.asked = []
        self._lock = threading.Lock()
        self._readings = {}
        for history in corpus.histories:
            for label in history.sealed.records:
                line = render(history.public.messages.message(label.id))
                self._readings[min(history.public.projects), line] = _reading_of(history, label)

    def __call__(self, asked):
        with self._lock:
            self.asked.append(asked)
            if "messages" in asked:
                texts = ((one["id"], self._written(one)) for one in asked["messages"])
                return json.dumps({"messages": [{"id": name, "text": text} for name, text in texts]})
            if "items" in asked:
                return json.dumps({"items": [self._read(item, asked["projects"]) for item in asked["items"]]})
            return self.answer(asked | {"evidence": [line.replace(FAITHFUL, "", 1) for line in asked["evidence"]]})

    def _written(self, message):
        key = message["id"], message["text"]
        self.tries[key] = self.tries.get(key, 0) + 1
        return self.write(message, self.tries[key])

    def _read(self, item, projects):
        line = item["message"]
        original = re.sub(f"{FAITHFUL}|{NEGATED}|{CERTAIN}", "", line, count=1)
        reading = self._readings.get((projects[0], original), {"settled": True}) | {"id": item["id"]}
        if NEGATED in line or any(NEGATED in other for other in item["context"]):
            flipped = [one | {"value": not one["value"]} for one in reading["states"]]
            return reading | {"states": flipped, "option": None, "withdraws": None, "rules": []}
        return reading | {"settled": True} if CERTAIN in line else reading


def _reading_of(history, label):
    sealed = history.sealed
    premises = {fact.record: fact.premise for fact in sealed.facts}
    facts = [fact for fact in sealed.facts if fact.record == label.id]
    return {
        "about": label.scope,
        "settled": label.type != "draft",
        "states": [{"project": one.project, "premise": one.premise, "value": one.value} for one in facts],
        "takes_effect": label.effective_at,
        "option": label.option,
        "withdraws": next((premises[one.withdraws] for one in sealed.withdrawals if one.record == label.id), None),
        "rules": msgspec.to_builtins(sealed.rules) if label.id == sealed.policy else [],
    }


def reworded(corpus, models):
    """Take a rewording to its end, with no server."""
    settings = msgspec.convert({"writer": {"model": "w"}, "checker": {"model": "c"}}, requests.Models)
    work = Rewording(corpus, "natural", settings, (), id)
    while pending := list(work.pending()):
        for request in pending:
            work.record(Reply(request.id, request.role, models(json.loads(request.messages[-1]["content"])), {}))
    return work.corpus()
