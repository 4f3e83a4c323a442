"""The four kinds of pair. Each plot plants one history of a pair and states its keys."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trials.core.tasks.revision.answer import Action
from trials.core.tasks.revision.generator.families import Family, Wording
from trials.core.tasks.revision.generator.thread import Thread
from trials.core.tasks.revision.key import Condition, DecisionKey, Rule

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
