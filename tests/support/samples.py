"""The sample corpus, and answers to it with their right scores."""

import json
from pathlib import Path

from trials.core.tasks.revision import examples
from trials.core.tasks.revision.files.corpus import parse_corpus

DATA = Path(__file__).parents[1] / "data"
CORPUS_PATH = DATA / "alder.corpus.json"
ANSWERS_PATH = DATA / "alder.answers.jsonl"
ANSWER_LINES = [json.loads(line) for line in ANSWERS_PATH.read_text().splitlines()]
WORKED_ANSWER = examples.WORKED_ANSWER.as_text()
WORKED_TRIAL = {"corpus": "illustrative", "history": "alder-cc-1", "arm": "decision_ledger"}


def document():
    """The sample corpus as plain JSON values, free to change."""
    return json.loads(CORPUS_PATH.read_text())


def corpus_of(changed):
    return parse_corpus(json.dumps(changed).encode())


def sample_corpus():
    return corpus_of(document())


def as_expected(score):
    """A score in the form that the answers file uses."""
    outcomes = ("primary", "target", "control", "action_only", "support_in_packet", "decisions")
    return {"format_failure": score["format_error"] is not None} | {name: score[name] for name in outcomes}


def private_document(families=3, base=None):
    """The sample's two pairs, once for each family. The questions differ, so no two families share a hash."""
    histories = [
        history
        | {field: history[field].replace("alder", f"fam{number}") for field in ("id", "family", "pair")}
        | {"public": history["public"] | {"question": f"{history['public']['question']} (Room {number}.)"}}
        for number in range(families)
        for history in (base or document())["histories"]
    ]
    return document() | {"name": "private", "status": "AUTHORED", "histories": histories}
