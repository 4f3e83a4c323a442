"""How an arm's support changes with the cap and the history's length, and which needed records it loses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from trials.core.memory.arm import Arm, without_answer_form
from trials.core.memory.history import PublicHistory, cache_last_result, decision_record, space_hash
from trials.core.memory.packet import positions_by_id
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.key import Label
from trials.core.tasks.revision.scoring.citation import minimal_needs

CAPS = (128, 256, 512, 1024, 2048)
# Shorter histories are made by keeping this share of the messages, besides all that the keys allow to be cited.
SHARES = (0.125, 0.25, 0.5, 1)
ROLES = {
    "policy": "The policy",
    "decision": "A decision record",
    "first_fact": "A fact from before the decision",
    "update": "A later update",
    "withdrawal": "A withdrawal",
}
OBSTACLES = {
    "none": "No obstacle",
    "alias": "Alias",
    "reply": "Reply",
    "relative": "Relative",
    "paraphrase": "Paraphrase",
}

# A row's name, and its counts.
Point = tuple[str, dict[str, int]]


def losses(history: History, held: frozenset[str]) -> Counter[str]:
    """For each role, whether the history needs such a record (`needs_…`), and whether the packet lacks one."""
    counts = Counter[str]()
    for role, group in _needs_by_role(history):
        counts[f"needs_{role}"] = 1
        counts[f"lost_{role}"] |= group.isdisjoint(held)
    return counts


def obstacle_counts(history: History, held: frozenset[str]) -> Counter[str]:
    """How many needed records have each obstacle (`behind_…`), and how many of those the packet holds (`kept_…`)."""
    counts = Counter[str]()
    for label in needed_labels(history):
        for obstacle in label.obstacles or ["none"]:
            counts[f"behind_{obstacle}"] += 1
            counts[f"kept_{obstacle}"] += label.id in held
    return counts


@cache_last_result
def needed_labels(history: History) -> list[Label]:
    """The notes and decisions that a citation needs, and that no other record can stand in for."""
    groups = {group for key in history.sealed.key.values() for group in minimal_needs(key)}
    return [label for label in history.sealed.records if label.type != "policy" and frozenset([label.id]) in groups]


@cache_last_result
def _needs_by_role(history: History) -> list[tuple[str, frozenset[str]]]:
    counting = history.labelled.counting_records()
    needs = []
    sealed = history.sealed
    order = list(counting)
    withdrawals = {withdrawal.record for withdrawal in sealed.withdrawals}
    for decision in history.public.decisions:
        decided = decision_record(counting, decision.project)
        assert decided is not None
        later = set(order[order.index(decided.id or "") + 1 :])
        for group in minimal_needs(sealed.key[decision.id]):
            fits = {
                "policy": sealed.policy in group,
                "decision": decided.id in group,
                "withdrawal": group <= withdrawals,
                "update": group <= later,
                "first_fact": True,
            }
            needs.append((next(role for role, applies in fits.items() if applies), group))
    return needs


def by_cap(history: History, arms: Sequence[Arm]) -> Iterator[Point]:
    for cap in CAPS:
        yield from _points(history, history.public, arms, cap, f"cap {cap}")


def by_length(on_one_thread: Sequence[History], arms: Sequence[Arm], word_cap: int) -> Iterator[Point]:
    """The histories of a thread share each shorter one, so that no arm has to index it twice."""
    whole = on_one_thread[0].public
    citable = {name for history in on_one_thread for key in history.sealed.key.values() for name in key.allowed}
    dice = Dice(space_hash(whole))
    draws = [0 if message.id in citable else dice.between(1, 1000) for message in whole.messages]
    for share in reversed(SHARES):
        kept = tuple(message for message, draw in zip(whole.messages, draws, strict=True) if draw <= 1000 * share)
        for history in on_one_thread:
            public = history.public if share == 1 else replace(history.public, messages=kept)
            yield from _points(history, public, arms, word_cap, f"share {share}")


def _points(history: History, public: PublicHistory, arms: Sequence[Arm], cap: int, step: str) -> Iterator[Point]:
    logic = history.sealed.logic
    needs = [group for key in history.sealed.key.values() for group in minimal_needs(key)]
    positions = positions_by_id(public.messages)
    that_matter = {name: positions.get(name) for name in logic.with_context(chain.from_iterable(needs))}
    for arm in arms:
        kept = set(arm.select(without_answer_form(public), cap))
        shown = frozenset(name for name, position in that_matter.items() if position in kept)
        has_support = not any(map(logic.understood(shown).isdisjoint, needs))
        yield f"{arm.name} {step}", {"histories": 1, "messages": len(public.messages), "support": has_support}
