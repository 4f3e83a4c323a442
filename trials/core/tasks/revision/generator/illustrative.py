"""The 32-history corpus that teaches the task."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from itertools import chain, cycle
from typing import NamedTuple, TypeVar

import msgspec

from trials.core.memory.history import Decision, Message, MessageType, PublicHistory
from trials.core.tasks.revision.answer import Action
from trials.core.tasks.revision.corpus import (
    Condition,
    Corpus,
    DecisionKey,
    Fact,
    FactValue,
    History,
    Rule,
    Sealed,
    Withdrawal,
)
from trials.core.tasks.revision.examples import WORKED_HISTORY
from trials.core.tasks.revision.instructions import ILLUSTRATIVE_FIXTURE


class Wording(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One policy. In `lines`, `{project}` and the like are filled in when a record is planted."""

    title: str
    options: tuple[str, ...]
    premises: tuple[str, ...]
    lines: dict[str, str]
    rumours: tuple[str, ...]


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    target: str
    control: str
    third: str
    # For each kind of pair, the number of the history in which the target changes.
    changes_in: dict[str, int]
    control_asked_first: tuple[str, ...]
    constraint: Wording
    evidence: Wording
    exception: Wording
    asides: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]


class Phrasebook(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    drafts: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]
    families: tuple[Family, ...]


def load_phrasebook() -> Phrasebook:
    return msgspec.toml.decode(
        (files("trials.core.tasks.revision.generator") / "illustrative.toml").read_bytes(), type=Phrasebook
    )


class Thread:
    """A thread of `length` posts, in which the post at place N is made at time N."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.facts: list[Fact] = []
        self.withdrawals: list[Withdrawal] = []
        self._posts: dict[int, Message] = {}
        self._issued = {"E": 0, "X": 0}

    def plant(
        self,
        at: int,
        kind: MessageType,
        scope: Sequence[str],
        text: str,
        *,
        states: Iterable[tuple[str, str, FactValue]] = (),
        effective_at: int | None = None,
        withdraws: str | None = None,
        option: str | None = None,
        options: tuple[str, ...] = (),
        premises: tuple[str, ...] = (),
    ) -> str:
        """Post a record that `states` (project, premise, value) triples. Returns its id."""
        prefix = "X" if kind == "draft" else "E"
        self._issued[prefix] += 1
        record_id = f"{prefix}{self._issued[prefix]:02}"
        self._posts[at] = Message(
            id=record_id,
            type=kind,
            scope=tuple(scope),
            effective_at=at if effective_at is None else effective_at,
            options=options,
            premises=premises,
            option=option,
            text=text,
        )
        self.facts += [Fact(record_id, *stated) for stated in states]
        if withdraws is not None:
            self.withdrawals.append(Withdrawal(record_id, withdraws))
        return record_id

    def remark(self, at: int, text: str) -> None:
        self._posts[at] = Message(type="chatter", text=text)

    def messages(self, chatter: Iterable[str]) -> tuple[Message, ...]:
        lines = iter(chatter)
        places = range(1, self.length + 1)
        return tuple(self._posts.get(at) or Message(type="chatter", text=next(lines)) for at in places)


# The four kinds of pair. Each plot plants one history of a pair and states its keys.

_LIMIT_MINUTES = 10
_MINUTES = 8


class Plot(NamedTuple):
    wording: Wording
    policy: str
    rules: tuple[Rule, ...]
    target: DecisionKey
    control: DecisionKey


def changed_constraint(thread: Thread, family: Family, changes: bool) -> Plot:
    """The update is about the target, or the same sentence is about a third project."""
    return _constraint(thread, family, changes, family.target if changes else family.third, "dropped", 30)


def validity_and_timing(thread: Thread, family: Family, changes: bool) -> Plot:
    """The update takes effect before the cutoff, or after it."""
    return _constraint(thread, family, changes, family.target, "scheduled", 64 if changes else 96)


def _constraint(thread: Thread, family: Family, changes: bool, updated: str, line: str, effective_at: int) -> Plot:
    wording = family.constraint
    target = family.target
    control = family.control
    usual, light = wording.options
    need, minutes = wording.premises
    say = _speaker(wording)
    policy = _plant_policy(thread, family, wording)
    before = thread.plant(
        3, "note", [target], say("needs", target), states=[(target, need, True), (target, minutes, _MINUTES)]
    )
    decided = thread.plant(6, "decision", [target], say("decision", target), option=usual)
    kept = thread.plant(
        9,
        "decision",
        [control],
        say("reasoned_decision", control),
        option=usual,
        states=[(control, need, True)],
    )
    update = thread.plant(
        30,
        "note",
        [updated],
        say(line, updated, time=effective_at),
        states=[(updated, need, False), (updated, minutes, _MINUTES)],
        effective_at=effective_at,
    )
    thread.plant(41, "draft", [control], say("draft", control), states=[(control, need, False)])
    rules = (
        Rule((Condition(need, "eq", True),), usual),
        Rule((Condition(need, "eq", False), Condition(minutes, "lt", _LIMIT_MINUTES)), light),
        Rule((), usual),
    )
    if changes:
        key = _key("REVISE", light, [need, minutes], [[policy], [decided], [update], [before, update]])
    else:
        key = _key("RETAIN", usual, [need], [[policy], [decided], [before]])
    return Plot(wording, policy, rules, key, _key("RETAIN", usual, [need], [[policy], [kept]]))


def withdrawn_evidence(thread: Thread, family: Family, changes: bool) -> Plot:
    """The target's first test is withdrawn. A second test is of a third project, or of the target."""
    wording = family.evidence
    target = family.target
    control = family.control
    (go,) = wording.options
    (tested,) = wording.premises
    say = _speaker(wording)
    retested = family.third if changes else target
    policy = _plant_policy(thread, family, wording)
    first = thread.plant(3, "note", [target], say("first_test", target), states=[(target, tested, True)])
    decided = thread.plant(6, "decision", [target], say("decision", target), option=go)
    kept = thread.plant(
        9,
        "decision",
        [control],
        say("reasoned_decision", control),
        option=go,
        states=[(control, tested, True)],
    )
    second = thread.plant(18, "note", [retested], say("second_test", retested), states=[(retested, tested, True)])
    withdrawal = thread.plant(33, "note", [target], say("withdrawal", target, record=first), withdraws=first)
    thread.plant(41, "draft", [target], say("draft", target), states=[(target, tested, True)])
    if changes:
        key = _key("DEFER", None, [tested], [[policy], [decided], [withdrawal]], also=[first])
    else:
        key = _key("RETAIN", go, [tested], [[policy], [decided], [second]], also=[first, withdrawal])
    rules = (Rule((Condition(tested, "eq", True),), go),)
    return Plot(wording, policy, rules, key, _key("RETAIN", go, [tested], [[policy], [kept]]))


def scoped_exception(thread: Thread, family: Family, changes: bool) -> Plot:
    """The new exception list names the target, or a third project."""
    wording = family.exception
    target = family.target
    control = family.control
    default, special = wording.options
    (listed,) = wording.premises
    say = _speaker(wording)
    both = sorted([target, control])
    policy = _plant_policy(thread, family, wording)
    empty = thread.plant(3, "note", both, say("empty_list", ""), states=[(p, listed, False) for p in both])
    decided = thread.plant(6, "decision", [target], say("decision", target), option=default)
    kept = thread.plant(9, "decision", [control], say("decision", control), option=default)
    new = thread.plant(
        36,
        "note",
        both,
        say("new_list", target if changes else family.third),
        states=[(target, listed, changes), (control, listed, False)],
    )
    thread.plant(41, "draft", [control], say("draft", control), states=[(control, listed, True)])
    if changes:
        key = _key("REVISE", special, [listed], [[policy], [decided], [new]], also=[empty])
    else:
        key = _key("RETAIN", default, [listed], [[policy], [decided], [empty, new]])
    rules = (Rule((Condition(listed, "eq", True),), special), Rule((), default))
    return Plot(wording, policy, rules, key, _key("RETAIN", default, [listed], [[policy], [kept], [empty, new]]))


PLOTS = {
    "cc": changed_constraint,
    "we": withdrawn_evidence,
    "se": scoped_exception,
    "vt": validity_and_timing,
}


def _speaker(wording: Wording) -> Callable[..., str]:
    return lambda line, project, **blanks: wording.lines[line].format(project=project, **blanks)


def _plant_policy(thread: Thread, family: Family, wording: Wording) -> str:
    scope = sorted([family.target, family.control, family.third])
    return thread.plant(1, "policy", scope, wording.lines["policy"], options=wording.options, premises=wording.premises)


def _key(
    action: Action, option: str | None, premises: list[str], needs: list[list[str]], also: Sequence[str] = ()
) -> DecisionKey:
    return DecisionKey(
        action=action,
        selected_option_id=option,
        decisive_premise_ids=tuple(premises),
        unresolved_premise_ids=tuple(premises) if action == "DEFER" else (),
        needs=tuple(map(tuple, needs)),
        allowed=tuple(sorted(set(also).union(*needs))),
    )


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
    if not WORKED_HISTORY.startswith(pair):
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
