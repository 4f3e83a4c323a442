"""What to point out before an answer becomes final. It reads the answer and the packet, and never a key."""

from collections import Counter
from collections.abc import Iterator, Sequence

from trials.core.errors import quoted
from trials.core.memory.history import Decision
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import DecisionAnswer, FormatError, parse_answer, without_an_action

_MOST_IDS_NAMED = 5


def missing_actions(text: str, decisions: Sequence[Decision]) -> str | None:
    """What to tell a reader who has not chosen every action."""
    projects = " or ".join(decision.project for decision in without_an_action(text, decisions))
    return f"No action is chosen for {projects}. Choose RETAIN, REVISE or DEFER." if projects else None


def likely_slips(text: str, decisions: Sequence[Decision], packet: Packet) -> list[str]:
    try:
        answer = parse_answer(text, frozenset(decision.id for decision in decisions))
    except FormatError as error:
        return [f"This answer is not well formed, so it would score 0. {error}"]
    return [
        f"The answer for {part.decision_id} {slip}."
        for part in answer.decisions
        for slip in (*_against_its_action(part), *_against_the_packet(part, packet))
    ]


def _against_its_action(part: DecisionAnswer) -> Iterator[str]:
    if part.action == "DEFER":
        # A packet that lacks the policy gives no premise to name, so a bare DEFER is no slip.
        if part.selected_option_id is not None:
            yield "is DEFER, and yet names an option"
        return
    if part.selected_option_id is None:
        yield "names no option"
    if not part.decisive_premise_ids:
        yield "names no decisive premise"
    if part.unresolved_premise_ids:
        yield f"is {part.action}, and yet names an unresolved premise"
    if not part.evidence_ids:
        yield "cites no record"


def _against_the_packet(part: DecisionAnswer, packet: Packet) -> Iterator[str]:
    option = () if part.selected_option_id is None else (part.selected_option_id,)
    for kind, named, shown in (
        ("option", option, packet.options),
        ("premise", part.decisive_premise_ids, packet.premises),
        ("premise", part.unresolved_premise_ids, packet.premises),
        ("record", part.evidence_ids, packet.record_ids),
    ):
        if strays := [name for name in dict.fromkeys(named) if name not in shown]:
            yield f"names {_listed(strays)}, and the packet has no such {kind}"
        if twice := [name for name, times in Counter(named).items() if times > 1]:
            yield f"names {_listed(twice)} twice"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_IDS_NAMED} more" if len(names) > _MOST_IDS_NAMED else ""
    return ", ".join(map(quoted, names[:_MOST_IDS_NAMED])) + more
