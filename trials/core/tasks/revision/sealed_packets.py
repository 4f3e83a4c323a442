"""Build any arm's packets for whole histories. Only `needed_only` and companion arms read the sealed part."""

from collections.abc import Sequence

from trials.core.memory.arm import Arm, CompanionArm, fill, require_style
from trials.core.memory.effort import Built
from trials.core.memory.history import Style
from trials.core.memory.methods.arms import NeededOnly, best_matches
from trials.core.memory.packet import Packet, packet_at, packet_of, positions_of, word_counts
from trials.core.runs.packet_builder import build_packets, reading_of
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.scorer import Scorer
from trials.core.tasks.revision.solver import NoSolutionError, ids_behind, solve


def rests_on_the_key(arm: Arm, style: Style) -> bool:
    """Return whether the arm's packets depend on the sealed part, and so change with the key."""
    return isinstance(arm, NeededOnly) or (isinstance(arm, CompanionArm) and style == "thread")


def history_packets(arm: Arm, on_one_thread: Sequence[History], word_caps: Sequence[int]) -> dict[int, list[Built]]:
    """Return the arm's packet for each history of one thread, with what it took, by word cap."""
    if isinstance(arm, NeededOnly):
        require_style(arm, on_one_thread[0].public.style)
        return {cap: [Built(_needed_only(history, cap), None) for history in on_one_thread] for cap in word_caps}
    if isinstance(arm, CompanionArm):
        principals = history_packets(arm.principal, on_one_thread, word_caps)
        return {
            cap: [Built(sources_of(one.packet, history), None) for one, history in zip(own, on_one_thread, strict=True)]
            for cap, own in principals.items()
        }
    return build_packets(arm, reading_of([history.public for history in on_one_thread]), word_caps)


def packet_under(arm: Arm, history: History, word_cap: int) -> Packet:
    return history_packets(arm, [history], [word_cap])[word_cap][0].packet


def packets_under(arms: Sequence[Arm], on_one_thread: Sequence[History], word_cap: int) -> list[dict[Arm, Packet]]:
    """Return each history's packet under each arm."""
    by_arm = {arm: history_packets(arm, on_one_thread, [word_cap])[word_cap] for arm in arms}
    return [{arm: by_arm[arm][index].packet for arm in arms} for index in range(len(on_one_thread))]


def sources_of(packet: Packet, history: History) -> Packet:
    """Return the original messages behind the packet's ids, with their context. A mere quotation adds no context."""
    logic = history.sealed.logic
    return packet_of(
        history.public, ids_behind(packet, logic) if packet.items else logic.with_context(packet.record_ids)
    )


def needed_ids(history: History) -> list[str]:
    """Return the ids that the key needs, and then the latest source of every known premise, each with its context."""
    logic = history.sealed.logic
    try:
        solutions = solve(history.labelled, logic).values()
    except NoSolutionError:
        return []
    records = [group[-1] for solution in solutions for group in solution.key.needs]
    records += [premise.sources[-1] for one in solutions for premise in one.premises.values() if premise.sources]
    return list(dict.fromkeys(each for record in records for each in (record, *logic.context.get(record, ()))))


def _needed_only(history: History, word_cap: int) -> Packet:
    """Pack the needed records, then fill the cap with the best matches that do not mislead the oracle."""
    public = history.public
    kept = fill(public, positions_of(public, needed_ids(history)), word_cap)
    words = word_counts(public.messages)
    room = word_cap - sum(words[position] for position in kept)
    labelled = history.sealed.labelled_with_context()
    for position in best_matches(public):
        if words[position] > room or position in kept:
            continue
        if public.messages[position].id not in labelled or _grounds_the_oracle(history, {*kept, position}):
            kept.add(position)
            room -= words[position]
    return packet_at(public, kept)


def _grounds_the_oracle(history: History, positions: set[int]) -> bool:
    scorer = Scorer(history, packet_at(history.public, positions))
    return bool(scorer.score(scorer.oracle_answer).primary)
