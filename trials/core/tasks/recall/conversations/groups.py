"""The sets of a suite's cases that get figures of their own."""

from collections.abc import Iterator

from trials.core.tasks.recall.conversations.suite import Case, ConversationSuite
from trials.core.tasks.task import Group

_LOCOMO_NOTES = {
    "adversarial": "LoCoMo's authors put each adversarial question as a choice of two. Here it is an open question, so "
    "this category's answers cannot be set beside theirs."
}


def groups_of(suite: ConversationSuite) -> list[Group]:
    """With errata, each comes a second time without the disputed answers."""
    notes = _LOCOMO_NOTES if suite.origin.benchmark == "locomo" else {}
    groups = [
        Group(name, tuple(case.id for case in cases), note=notes.get(name, "")) for name, cases in _sets(suite) if cases
    ]
    if suite.errata is None:
        return groups
    disputed = set(suite.errata.disputed)
    kept = [Group(g.name, tuple(name for name in g.samples if name not in disputed), True, g.note) for g in groups]
    return groups + kept


def _sets(suite: ConversationSuite) -> Iterator[tuple[str, list[Case]]]:
    is_locomo = suite.origin.benchmark == "locomo"
    answerable = [case for case in suite.cases if case.expected is not None]
    unanswerable = [case for case in suite.cases if case.expected is None]
    yield "all", list(suite.cases)
    if is_locomo or unanswerable:
        yield "categories 1 to 4" if is_locomo else "answerable", answerable
    for category in suite.categories:
        yield category, [case for case in suite.cases if case.category == category]
    if suite.categories:
        yield "no category", [case for case in suite.cases if case.category is None]
    if not is_locomo:  # There they are a category.
        yield "unanswerable", unanswerable
