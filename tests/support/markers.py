"""The sample corpus, with strings planted where no reader may see them."""

import json

from tests.support.samples import CORPUS_PATH

# The id of a record that only the key names to a reader: the ledger never keeps it, and no answer cites it.
IN_KEYS = "SEALEDRECORD"
IN_RULES = "424242"
IN_ANSWERS = "OTHERSANSWER"


def marked_document():
    document = json.loads(CORPUS_PATH.read_text().replace('"value": 10', f'"value": {IN_RULES}'))
    for history in document["histories"]:
        note = {"id": IN_KEYS, "type": "note", "scope": ["Cedar"], "effective_at": 2, "text": "Filed elsewhere."}
        history["public"]["messages"].insert(1, note)
        first = next(fact for fact in history["sealed"]["facts"] if fact["project"] == "Birch")
        history["sealed"]["facts"].append(first | {"record": IN_KEYS})
        key = history["sealed"]["key"]["D_BIRCH"]
        key["allowed"].append(IN_KEYS)
    return document
