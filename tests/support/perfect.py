"""Four trials of each task, and a model that knows every answer."""

import json
from functools import cache

from tests.support.samples import sample_corpus
from trials.core.memory.built_in import build_packet
from trials.core.memory.packet import render
from trials.core.tasks.revision.solver import oracle_answer

FACTS = {f"Which port does service{number} use?": f"800{number}" for number in range(4)}
# The filler shares a word with each question, so that every prompt is long.
_FILLER = " ".join(f"Nobody has asked about port forwarding in meeting {number + 100}." for number in range(150))
SUITE = {
    "format": "revbench-recall",
    "version": 1,
    "name": "ports",
    "sources": [{"user": "u", "text": " ".join([*(f"The port of service{n} is 800{n}." for n in range(4)), _FILLER])}],
    "cases": [{"id": port, "user": "u", "question": question, "expected": port} for question, port in FACTS.items()],
}
PROTOCOLS = {
    "recall": {"task": "recall", "suite": "ports", "modes": ["memory"], "repeats": 1},
    "revision": {"task": "revision", "corpus": "alder-sample", "arms": ["decision_ledger"], "repeats": 1},
}


@cache
def _oracle_answers():
    answers = {}
    for history in sample_corpus().histories:
        packet = build_packet("decision_ledger", history.public)
        answers[tuple(map(render, packet.messages))] = oracle_answer(
            history.public, history.sealed.logic, packet
        ).as_text()
    return answers


def perfect_draft(asked):
    return _oracle_answers().get(tuple(asked["evidence"])) or json.dumps({"answer": FACTS.get(asked["question"])})


def is_a_trial(request):
    """And not a warm-up or a probe."""
    return "weather" not in json.dumps(request.body)
