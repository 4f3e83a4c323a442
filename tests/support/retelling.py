"""Ways for a memory to retell a message, and a scripted reader who knows only what its packet says."""

import re

import msgspec

from trials.core.memory.packet import packet_of, render
from trials.core.tasks.revision.solver import oracle_answer


def _retold(message):
    scope = " and ".join(message["scope"]) or "nobody"
    return f"Day {message['effective_at']}, {message['type']} for {scope}: {message['text']}"


def faithfully(message):
    return {"text": _retold(message), "sources": [message["key"]]}


def as_nonsense(message):
    return {"text": "The user likes bananas.", "sources": [message["key"]]}


def without_the_policy(message):
    return None if message["type"] == "policy" else faithfully(message)


def without_sources(message):
    return {"text": _retold(message)}


class Reader:
    """It reasons as the oracle does, from the records whose words it finds in the packet, and cites only shown ids."""

    def __init__(self, corpus):
        self._histories = corpus.histories

    def __call__(self, asked):
        candidates = [history for history in self._histories if history.public.question in asked["question"]]
        if not candidates:
            return "{}"
        history = max(candidates, key=lambda one: len(_understood(one, asked["evidence"])))
        packet = packet_of(history.public, _understood(history, asked["evidence"]))
        answer = msgspec.to_builtins(oracle_answer(history.public, history.sealed.logic, packet))
        shown = re.findall(r"E\d+", " ".join(line.partition("]")[0] for line in asked["evidence"] if line[0] == "["))
        for decision in answer["decisions"]:
            decision["evidence_ids"] = [record_id for record_id in decision["evidence_ids"] if record_id in shown]
        return msgspec.json.encode(answer).decode()


def _understood(history, lines):
    def is_told(message):
        wordings = render(message), _retold(msgspec.structs.asdict(message))
        return any(line.endswith(wordings) for line in lines)

    return [record_id for record_id, message in history.public.records().items() if is_told(message)]
