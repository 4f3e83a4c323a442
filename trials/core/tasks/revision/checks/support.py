"""How an arm's support changes with the cap and the history's length, and which needed records it loses."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.history import PublicHistory, decision_record
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.generator.dice import Dice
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


def losses(history: History, packet: Packet) -> Counter[str]:
    """For each role, whether the history needs such a record (`needs_…`), and whether the packet lacks one."""
    shown = packet.record_ids
    counts = Counter[str]()
    for role, group in _needs_by_role(history):
        counts[f"needs_{role}"] = 1
        counts[f"lost_{role}"] |= group.isdisjoint(shown)
    return counts


def _needs_by_role(history: History) -> Iterator[tuple[str, frozenset[str]]]:
    counting = history.public.counting_records()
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
            yield next(role for role, applies in fits.items() if applies), group


def curve_points(history: History, arms: Sequence[Arm], word_cap: int) -> Iterator[tuple[str, dict[str, int]]]:
    """A row's name and its counts, for each arm at each cap and at each length."""
    needs = [group for key in history.sealed.key.values() for group in minimal_needs(key)]

    def point(arm: Arm, public: PublicHistory, cap: int) -> dict[str, int]:
        shown = {public.messages[position].id for position in arm.select(public, cap)}
        return {"histories": 1, "messages": len(public.messages), "support": not any(map(shown.isdisjoint, needs))}

    yield from ((f"{arm.name} cap {cap}", point(arm, history.public, cap)) for cap in CAPS for arm in arms)
    citable = {record_id for key in history.sealed.key.values() for record_id in key.allowed}
    dice = Dice(jsontext.digest(history.public))
    draws = [0 if message.id in citable else dice.between(1, 1000) for message in history.public.messages]
    for share in reversed(SHARES):
        kept = tuple(m for m, draw in zip(history.public.messages, draws, strict=True) if draw <= 1000 * share)
        public = history.public if share == 1 else msgspec.structs.replace(history.public, messages=kept)
        yield from ((f"{arm.name} share {share}", point(arm, public, word_cap)) for arm in arms)
