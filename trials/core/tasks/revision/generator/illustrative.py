"""The 32-history corpus that teaches the task."""

import hashlib
from collections.abc import Iterable
from itertools import chain, cycle
from typing import TypeVar

from trials.core.memory.history import Decision, PublicHistory
from trials.core.tasks.revision import worked_example
from trials.core.tasks.revision.claims import ILLUSTRATIVE_FIXTURE
from trials.core.tasks.revision.corpus import Corpus, History
from trials.core.tasks.revision.generator.families import Family, Phrasebook, load_phrasebook
from trials.core.tasks.revision.generator.plots import PLOTS
from trials.core.tasks.revision.generator.thread import Thread
from trials.core.tasks.revision.key import Sealed

T = TypeVar("T")

LENGTH = CUTOFF = 80
_RUMOURS_AT = (23, 52, 71)
_DRAFTS_AT = (12, 15, 20, 25, 27, 34, 38, 44, 50, 55, 61, 64, 69, 73, 78)
_ASIDES_AT = (47, 58, 67, 76)


def generate_illustrative() -> Corpus:
    book = load_phrasebook()
    histories = [_history(book, family, kind, side) for family in book.families for kind in PLOTS for side in (1, 2)]
    return Corpus("illustrative", ILLUSTRATIVE_FIXTURE, tuple(histories))


def _history(book: Phrasebook, family: Family, kind: str, side: int) -> History:
    pair = f"{family.name}-{kind}"
    thread = Thread(LENGTH)
    plot = PLOTS[kind](thread, family, family.changes_in[kind] == side)
    for at, rumour in zip(_RUMOURS_AT, plot.wording.rumours, strict=True):
        thread.remark(at, rumour)
    # The worked example keeps to the few records that the guide explains.
    if not worked_example.HISTORY.startswith(pair):
        projects = (family.control, family.target, family.third, family.target)
        for at, project, aside in zip(_ASIDES_AT, projects, family.asides, strict=True):
            thread.plant(at, "note", [project], aside.format(project=project))
        for at, project, draft in zip(_DRAFTS_AT, cycle(projects[:2]), _shuffled(book.drafts, pair), strict=False):
            thread.plant(at, "draft", [project], draft.format(project=project, policy=plot.wording.title))

    target, control = (Decision(f"D_{project.upper()}", project) for project in (family.target, family.control))
    first, second = (control, target) if kind in family.control_asked_first else (target, control)
    question = (
        f"Apply the {plot.wording.title} as of time {CUTOFF}. Does the decision for {first.project} ({first.id}) "
        f"still stand, and the decision for {second.project} ({second.id})? Cite the records that show it."
    )
    chatter = chain.from_iterable(_shuffled([*family.exchanges, *book.exchanges], pair))
    keys = {target.id: plot.target, control.id: plot.control}
    return History(
        id=f"{pair}-{side}",
        family=family.name,
        pair=pair,
        kind=kind,
        public=PublicHistory(question, CUTOFF, (first, second), thread.messages(chatter)),
        sealed=Sealed(
            target=target.id,
            policy=plot.policy,
            rules=plot.rules,
            facts=tuple(thread.facts),
            withdrawals=tuple(thread.withdrawals),
            key={decision.id: keys[decision.id] for decision in (first, second)},
        ),
    )


def _shuffled(items: Iterable[T], pair: str) -> list[T]:
    """An order of the pair's own, which no release of Python can change."""
    return sorted(items, key=lambda item: hashlib.sha256(f"{pair} {item}".encode()).digest())
