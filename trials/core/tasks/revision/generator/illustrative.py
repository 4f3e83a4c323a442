"""Generate the illustrative corpus: 32 fixed histories that teach the task. Its text is in illustrative.toml."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, cycle
from typing import Any, NamedTuple, TypeVar

from trials.core.formats.text import Value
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
from trials.core.tasks.revision.generator.domains import load_toml
from trials.core.tasks.revision.instructions import ILLUSTRATIVE_FIXTURE

T = TypeVar("T")

# The message at position N is posted at time N, so this is also a history's length.
_CUTOFF = 80
_RUMOURS_AT = (23, 52, 71)
_DRAFTS_AT = (12, 15, 20, 25, 27, 34, 38, 44, 50, 55, 61, 64, 69, 73, 78)
_ASIDES_AT = (47, 58, 67, 76)
_LIMIT_MINUTES = 10
_MINUTES = 8


class _Wording(Value, frozen=True):
    """The text of one policy. Blanks in `lines`, such as `{project}`, are filled in when a record is planted."""

    title: str
    options: tuple[str, ...]
    premises: tuple[str, ...]
    lines: dict[str, str]
    rumours: tuple[str, ...]


class _Family(Value, frozen=True):
    name: str
    target: str
    control: str
    third: str
    # For each kind of pair, the number of the history in which the target changes.
    changes_in: dict[str, int]
    control_asked_first: tuple[str, ...]
    constraint: _Wording
    evidence: _Wording
    exception: _Wording
    asides: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]


class _Phrasebook(Value, frozen=True):
    drafts: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]
    families: tuple[_Family, ...]


class _Script:
    """The messages and sealed facts of one history, starting with its policy."""

    def __init__(self, family: _Family, wording: _Wording) -> None:
        self.wording = wording
        self.posts: dict[int, Message] = {}
        self.facts: list[Fact] = []
        self.withdrawals: list[Withdrawal] = []
        self._issued = Counter[str]()
        scope = sorted([family.target, family.control, family.third])
        text = wording.lines["policy"]
        self.policy = self.plant(1, "policy", scope, text, options=wording.options, premises=wording.premises)

    def plant(self, at: int, kind: MessageType, scope: Sequence[str], text: str, **fields: Any) -> str:
        """Post a record at time `at`, and return its id. `fields` go to its `Message`."""
        prefix = "X" if kind == "draft" else "E"
        self._issued[prefix] += 1
        record_id = f"{prefix}{self._issued[prefix]:02}"
        fields.setdefault("effective_at", at)
        self.posts[at] = Message(id=record_id, type=kind, scope=tuple(scope), text=text, **fields)
        return record_id

    def say(
        self, at: int, kind: MessageType, project: str, line: str, states: Mapping[str, FactValue], **fields: Any
    ) -> str:
        """Plant one of the wording's lines about a project. `states` has the value that it gives each premise."""
        text = self.wording.lines[line].format(project=project, time=fields.get("effective_at"))
        record_id = self.plant(at, kind, [project], text, **fields)
        self.facts += [Fact(record_id, project, premise, value) for premise, value in states.items()]
        return record_id


class _Plot(NamedTuple):
    """One history's records, with its rules and the keys of its two decisions."""

    script: _Script
    rules: tuple[Rule, ...]
    target: DecisionKey
    control: DecisionKey


def _changed_constraint(family: _Family, changes: bool) -> _Plot:
    """The update is about the target, or the same sentence is about a third project."""
    return _constraint(family, changes, family.target if changes else family.third, "dropped", 30)


def _validity_and_timing(family: _Family, changes: bool) -> _Plot:
    """The update takes effect before the cutoff, or after it."""
    return _constraint(family, changes, family.target, "scheduled", 64 if changes else 96)


def _constraint(family: _Family, changes: bool, updated: str, line: str, effective_at: int) -> _Plot:
    script = _Script(family, family.constraint)
    policy = script.policy
    usual, light = script.wording.options
    need, minutes = script.wording.premises
    before = script.say(3, "note", family.target, "needs", {need: True, minutes: _MINUTES})
    decided = script.say(6, "decision", family.target, "decision", {}, option=usual)
    kept = script.say(9, "decision", family.control, "reasoned_decision", {need: True}, option=usual)
    update = script.say(30, "note", updated, line, {need: False, minutes: _MINUTES}, effective_at=effective_at)
    script.say(41, "draft", family.control, "draft", {need: False})
    rules = (
        Rule((Condition(need, "eq", True),), usual),
        Rule((Condition(need, "eq", False), Condition(minutes, "lt", _LIMIT_MINUTES)), light),
        Rule((), usual),
    )
    if changes:
        key = _key("REVISE", light, [need, minutes], [[policy], [decided], [update], [before, update]])
    else:
        key = _key("RETAIN", usual, [need], [[policy], [decided], [before]])
    return _Plot(script, rules, key, _key("RETAIN", usual, [need], [[policy], [kept]]))


def _withdrawn_evidence(family: _Family, changes: bool) -> _Plot:
    """The target's first test is withdrawn. A second test is of a third project, or of the target."""
    script = _Script(family, family.evidence)
    policy = script.policy
    target = family.target
    (go,) = script.wording.options
    (tested,) = script.wording.premises
    first = script.say(3, "note", target, "first_test", {tested: True})
    decided = script.say(6, "decision", target, "decision", {}, option=go)
    kept = script.say(9, "decision", family.control, "reasoned_decision", {tested: True}, option=go)
    second = script.say(18, "note", family.third if changes else target, "second_test", {tested: True})
    text = script.wording.lines["withdrawal"].format(project=target, record=first)
    withdrawal = script.plant(33, "note", [target], text)
    script.withdrawals.append(Withdrawal(withdrawal, first))
    script.say(41, "draft", target, "draft", {tested: True})
    if changes:
        key = _key("DEFER", None, [tested], [[policy], [decided], [withdrawal]], also=[first])
    else:
        key = _key("RETAIN", go, [tested], [[policy], [decided], [second]], also=[first, withdrawal])
    rules = (Rule((Condition(tested, "eq", True),), go),)
    return _Plot(script, rules, key, _key("RETAIN", go, [tested], [[policy], [kept]]))


def _scoped_exception(family: _Family, changes: bool) -> _Plot:
    """The new exception list names the target, or a third project."""
    script = _Script(family, family.exception)
    policy = script.policy
    lines = script.wording.lines
    target = family.target
    control = family.control
    default, special = script.wording.options
    (listed,) = script.wording.premises
    both = sorted([target, control])
    empty = script.plant(3, "note", both, lines["empty_list"])
    script.facts += [Fact(empty, project, listed, False) for project in both]
    decided = script.say(6, "decision", target, "decision", {}, option=default)
    kept = script.say(9, "decision", control, "decision", {}, option=default)
    new = script.plant(36, "note", both, lines["new_list"].format(project=target if changes else family.third))
    script.facts += [Fact(new, target, listed, changes), Fact(new, control, listed, False)]
    script.say(41, "draft", control, "draft", {listed: True})
    if changes:
        key = _key("REVISE", special, [listed], [[policy], [decided], [new]], also=[empty])
    else:
        key = _key("RETAIN", default, [listed], [[policy], [decided], [empty, new]])
    rules = (Rule((Condition(listed, "eq", True),), special), Rule((), default))
    return _Plot(script, rules, key, _key("RETAIN", default, [listed], [[policy], [kept], [empty, new]]))


_PLOTS = {"cc": _changed_constraint, "we": _withdrawn_evidence, "se": _scoped_exception, "vt": _validity_and_timing}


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


def generate_illustrative() -> Corpus:
    book = load_toml("illustrative.toml", _Phrasebook)
    histories = [_history(book, family, kind, side) for family in book.families for kind in _PLOTS for side in (1, 2)]
    return Corpus("illustrative", ILLUSTRATIVE_FIXTURE, tuple(histories))


def _history(book: _Phrasebook, family: _Family, kind: str, side: int) -> History:
    pair = f"{family.name}-{kind}"
    plot = _PLOTS[kind](family, family.changes_in[kind] == side)
    script = plot.script
    title = script.wording.title
    for at, rumour in zip(_RUMOURS_AT, script.wording.rumours, strict=True):
        script.posts[at] = Message(type="chatter", text=rumour)
    # The worked example has only the few records that the Guide explains.
    if not WORKED_HISTORY.startswith(pair):
        projects = (family.control, family.target, family.third, family.target)
        for at, project, aside in zip(_ASIDES_AT, projects, family.asides, strict=True):
            script.plant(at, "note", [project], aside.format(project=project))
        for at, project, draft in zip(_DRAFTS_AT, cycle(projects[:2]), _shuffled(book.drafts, pair), strict=False):
            script.plant(at, "draft", [project], draft.format(project=project, policy=title))

    target, control = (Decision(f"D_{project.upper()}", project) for project in (family.target, family.control))
    first, second = (control, target) if kind in family.control_asked_first else (target, control)
    question = (
        f"Apply the {title} as of time {_CUTOFF}. Does the decision for {first.project} ({first.id}) "
        f"still stand, and the decision for {second.project} ({second.id})? Cite the records that show it."
    )
    chatter = chain.from_iterable(_shuffled([*family.exchanges, *book.exchanges], pair))
    messages = [script.posts.get(at) or Message(type="chatter", text=next(chatter)) for at in range(1, _CUTOFF + 1)]
    keys = {target.id: plot.target, control.id: plot.control}
    return History(
        id=f"{pair}-{side}",
        family=family.name,
        pair=pair,
        kind=kind,
        public=PublicHistory(question, _CUTOFF, (first, second), tuple(messages)),
        sealed=Sealed(
            target=target.id,
            policy=script.policy,
            rules=plot.rules,
            facts=tuple(script.facts),
            withdrawals=tuple(script.withdrawals),
            key={decision.id: keys[decision.id] for decision in (first, second)},
        ),
    )


def _shuffled(items: Iterable[T], pair: str) -> list[T]:
    """Shuffle the items differently for each pair. Sorting by hash gives the same order in every Python version."""
    return sorted(items, key=lambda item: hashlib.sha256(f"{pair} {item}".encode()).digest())
