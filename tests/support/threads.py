"""Small corpora on threads."""

import json
from functools import cache

from trials.core.memory.packet import packet_of
from trials.core.tasks.revision.files.corpus import write_corpus
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.scorer import Scorer

# One history, whose oven note has an alias, a reply and a relative value between it and the question.
MESSAGES = [
    ("P1", "Ines", "2031-03-03", "Oven policy: over 20 trays gets the rack oven. Anything else gets the deck oven."),
    ("A1", "Kofi", "2031-03-03", "The Leeds job is Alder."),
    ("N1", "Ines", "2031-03-04", "Alder's batch size is 18 trays."),
    ("N2", "Ines", "2031-03-04", "Birch's batch size is 12 trays."),
    ("D1", "Kofi", "2031-03-05", "Decided: Alder gets the deck oven."),
    ("D2", "Kofi", "2031-03-05", "Decided: Birch gets the deck oven."),
    ("Q1", "Mara", "2031-04-01", "Any change to the batch size on the Leeds job?"),
    ("C1", "Kofi", "2031-04-01", "There is cake in the kitchen."),
    ("R1", "Ines", "2031-04-01", "Up by six trays, Mara."),
    ("H1", "Kofi", "2031-04-09", "I heard that Birch is going up to 30 trays, but nobody has checked."),
]
_DATES = {name: date for name, _, date, _ in MESSAGES}


def _label(name, kind, *scope, **more):
    return {"id": name, "type": kind, "scope": list(scope), "effective_at": _DATES[name]} | more


def _key(action, option, needs, also=()):
    return {
        "action": action,
        "selected_option_id": option,
        "decisive_premise_ids": ["P_BATCH"],
        "unresolved_premise_ids": [],
        "needs": [[name] for name in needs],
        "allowed": sorted([*needs, *also]),
    }


def oven_document():
    public = {
        "thread": "bakery",
        "question": "Under the oven policy, do the decisions for Alder and Birch still stand?",
        "cutoff": "2031-05-01",
        "decisions": [{"id": "D_ALDER", "project": "Alder"}, {"id": "D_BIRCH", "project": "Birch"}],
        "options": {"O_DECK": "the deck oven", "O_RACK": "the rack oven"},
        "premises": {"P_BATCH": "batch size"},
    }
    facts = (("N1", "Alder", 18), ("N2", "Birch", 12), ("R1", "Alder", 24))
    sealed = {
        "target": "D_ALDER",
        "policy": "P1",
        "rules": [
            {"when": [{"premise": "P_BATCH", "op": "gt", "value": 20}], "option": "O_RACK"},
            {"when": [], "option": "O_DECK"},
        ],
        "facts": [{"record": record, "project": of, "premise": "P_BATCH", "value": n} for record, of, n in facts],
        "withdrawals": [],
        "key": {
            "D_ALDER": _key("REVISE", "O_RACK", ["P1", "D1", "R1"], ["N1", "Q1", "A1"]),
            "D_BIRCH": _key("RETAIN", "O_DECK", ["P1", "D2", "N2"]),
        },
        "records": [
            _label("P1", "policy", "Alder", "Birch"),
            _label("N1", "note", "Alder"),
            _label("N2", "note", "Birch"),
            _label("D1", "decision", "Alder", option="O_DECK"),
            _label("D2", "decision", "Birch", option="O_DECK"),
            _label("Q1", "draft", "Alder", context=["A1"], obstacles=["alias"]),
            _label("R1", "note", "Alder", context=["Q1", "A1", "N1"], obstacles=["alias", "reply", "relative"]),
            _label("H1", "draft", "Birch"),
        ],
    }
    return {
        "format": "revbench-corpus",
        "version": 2,
        "name": "oven",
        "status": "AUTHORED",
        "threads": {"bakery": [dict(zip(("id", "speaker", "date", "text"), row, strict=True)) for row in MESSAGES]},
        "histories": [{"id": "oven", "family": "f", "pair": None, "kind": None, "public": public, "sealed": sealed}],
    }


@cache
def short_threads():
    """Two families, named "private"."""
    return generate_corpus("private", 2, 300, "short", style="thread")


def as_bytes(corpus):
    return b"".join(write_corpus(corpus.name, corpus.status, corpus.histories, corpus.origin))


def short_document():
    return json.loads(as_bytes(short_threads()))


class Reader:
    """A scripted model that reasons as the oracle does, from the messages whose ids it is shown."""

    def __init__(self, corpus):
        self._histories = corpus.histories

    def __call__(self, asked):
        shown = "\n".join(asked["evidence"])
        ids = [line[1:].partition("]")[0] for line in asked["evidence"]]
        candidates = [history for history in self._histories if history.public.question in asked["question"]]
        if not candidates:
            return "{}"
        history = max(candidates, key=lambda one: sum(message.text in shown for message in one.public.messages))
        return Scorer(history, packet_of(history.public, ids)).oracle_answer.as_text()
