"""What each column of a study's results means."""

from collections.abc import Iterator

from trials.core.formats.table_files import records_as_csv
from trials.core.tasks.revision.claims import LIMITS

COLUMNS = {
    "session": "The trial session's random id.",
    "reader": "The reader's pseudonym in this study.",
    "simulated": "True if the reader was a script and not a person.",
    "status": "The corpus's status. Quote it with every result.",
    "family": "The history's family. Families are the independent unit.",
    "pair": "The history's pair, if it has one.",
    "kind": "The kind of pair: cc, we, se or vt.",
    "history": "The history's id.",
    "arm": "The memory method that made the packet.",
    "label": "A warning that goes with the arm, if it has one.",
    "exposed": "True if the reader had seen this pair or its key by another road. Leave these out of blind totals.",
    "excluded": "True if an amendment excluded the history or the reader. Leave these out of every total.",
    "disposition": "answered, or for a model also withheld, refused or error. Those have no answer, and score 0.",
    "answer": "The answer's text, as given.",
    "scorable": "False if the history had no valid key. The outcomes are then empty.",
    "format_error": "Why the answer is not well formed. Every outcome but support_in_packet is then 0.",
    "primary": "1 if both decisions are grounded.",
    "target": "1 if the target decision is grounded.",
    "control": "1 if the control decision is grounded.",
    "action_only": "1 if both actions and options are right, whatever was cited.",
    "support_in_packet": "1 if the packet held an accepted citation for both decisions. Empty for rewritten text.",
    "decisions": "For each decision, as JSON: its id, whether it is grounded, what failed, and the cause.",
    "evidence_share": "The share of the needed evidence in the packet, or in those of its sources that fit the cap. "
    "Empty under the first scorer.",
    "score_version": "1 for the score as locked. Higher if a key correction rescored this answer.",
    "seconds": "Time on task, as the server measured it, leaving out pauses and time away from the page.",
    "opened_at": "When the trial was first served, in UTC.",
    "submitted_at": "When the answer was stored, in UTC.",
    "flags": "For a model's run: partial, cached, repriced or re-prompted, where it is. Quote them with every result.",
}
_CSV_NOTE = (
    "In CSV, text that a spreadsheet could run as a formula, or that starts with an apostrophe, gets one apostrophe "
    "in front. Remove it to get the text back. JSON Lines holds every text exactly."
)


def codebook() -> Iterator[bytes]:
    entries = [*COLUMNS.items(), ("(note)", _CSV_NOTE), *(("(limit on claims)", limit) for limit in LIMITS)]
    return records_as_csv(["column", "meaning"], ({"column": name, "meaning": meaning} for name, meaning in entries))
