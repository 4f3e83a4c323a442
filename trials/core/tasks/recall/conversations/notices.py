"""What every report says of a suite's data: whose it is, what was mended, and what each figure leaves out."""

from collections.abc import Iterator

from trials.core.tasks.recall.conversations.suite import ConversationSuite

_CREDITS = {
    "locomo": "It has the shape of LoCoMo, by Maharana et al. (snap-research/LoCoMo), whose licence is {}.",
    "longmemeval": "It has the shape of LongMemEval, by Wu et al. (xiaowu0162/LongMemEval), whose licence is {}.",
    None: "Its licence is {}.",
}


def notices_of(suite: ConversationSuite) -> Iterator[str]:
    origin = suite.origin
    credit = _CREDITS[origin.benchmark].format(origin.licence or "not stated")
    turns = sum(conversation.turns for conversation in suite.conversations)
    size = f"questions: {len(suite.cases):,}, conversations: {len(suite.conversations):,}, turns: {turns:,}"
    yield f"The suite was read from a file whose SHA-256 is {origin.sha256} ({size}). {credit}"
    repairs = "; ".join(f"{what}: {count:,}" for what, count in origin.repairs.items())
    yield f"Repairs and oddities in the file: {repairs or 'none'}."
    if count := sum(not case.evidence for case in suite.cases):
        yield f"Questions left out of evidence recall, since they name no evidence: {count:,}."
    if count := sum(case.scoring == "none" for case in suite.cases):
        yield (
            f"Questions left out of F1 and of the rate of exact success, since their answer is a rubric: {count:,}. "
            "Plain counts of trials list them as no success."
        )
    if errata := suite.errata:
        yield (
            f"The errata, whose SHA-256 is {errata.sha256}, dispute {len(errata.disputed):,} of the answers. Figures "
            f"keep those unless their table says otherwise. The evidence that they dispute in "
            f"{errata.wrong_citations:,} more is used as the suite gives it."
        )
