"""The evidence recall of `search_by_overlap`, worked out from a LoCoMo-shaped file with none of the bench's code."""

import re

from tests.support.conversations import words_in

NAMES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}


def _turns(conversation):
    """Newest first: each turn's id, its long words, and the words that it costs with its date, time and speaker."""
    found = []
    for key, turns in conversation.items():
        for turn in turns if re.fullmatch(r"session_\d+", key) else ():
            text = turn["text"] + (f" [image: {turn['blip_caption']}]" if turn.get("blip_caption") else "")
            place = tuple(map(int, re.findall(r"\d+", turn["dia_id"])))
            found.append((place, words_in(text), 2 + len(f"{turn['speaker']} {text}".split())))
    return sorted(found, reverse=True)


def _packet(turns, question, cap):
    wanted = words_in(question)
    kept = set()
    for place, words, cost in turns:
        if words & wanted and cost <= cap:
            kept.add(place)
            cap -= cost
    return kept


def recalls_by_category(document, cap):
    recalls = {}
    for sample in document:
        turns = _turns(sample["conversation"])
        for asked in sample["qa"]:
            named = {(int(one), int(other)) for one, other in re.findall(r"(\d+):(\d+)", " ".join(asked["evidence"]))}
            if evidence := named & {place for place, _, _ in turns}:
                recall = len(evidence & _packet(turns, asked["question"], cap)) / len(evidence)
                for name in ["all", NAMES[asked["category"]], *["categories 1 to 4"] * (asked["category"] < 5)]:
                    recalls.setdefault(name, []).append(recall)
    return recalls
