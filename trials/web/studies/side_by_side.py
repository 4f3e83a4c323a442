"""One decision's answer beside its key and its packet, ready for a template."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trials.core.memory.history import Message
from trials.core.memory.packet import Packet, ShownItem, packet_of, positions_of
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import DecisionKey, History, surplus, unmet_needs
from trials.core.tasks.revision.scorer import CitationRole, citation_roles, part_for, well_formed
from trials.models import AuditRow

Marked = list[tuple[Message, CitationRole | None]]


class Comparison(NamedTuple):
    row: AuditRow
    answer: DecisionAnswer | None
    key: DecisionKey
    packet: Marked
    is_whole_thread: bool
    items: list[tuple[ShownItem, Marked]]
    # Needed records that never reached the packet.
    lost: list[Message]
    cited_but_not_shown: list[str]
    # Why the key does not accept the citation: ids that it does not allow, groups with none cited, and repeats.
    surplus: list[str]
    unmet: list[tuple[str, ...]]
    cited_twice: list[str]


def compare(history: History, packet: Packet, row: AuditRow) -> Comparison:
    key = history.sealed.key[row.decision_id]
    shown = packet.record_ids
    answer = part_for(well_formed(row.submission.answer, history.sealed.key), row.decision_id)
    cited = answer.evidence_ids if answer else ()
    roles = citation_roles(key, cited, history.sealed.logic, packet)
    return Comparison(
        row=row,
        answer=answer,
        key=key,
        packet=[(message, roles.get(message.id or "")) for message in worth_showing(history, packet, cited).messages],
        is_whole_thread=bool(packet.whole_thread),
        items=traced_items(history, packet, roles),
        lost=[message for message in history.public.messages if roles.get(message.id or "") == "lost"],
        cited_but_not_shown=[record_id for record_id in cited if record_id not in shown],
        surplus=surplus(key, cited),
        unmet=unmet_needs(key, set(cited)),
        cited_twice=[record_id for record_id, times in Counter(cited).items() if times > 1],
    )


def worth_showing(history: History, packet: Packet, cited: Iterable[str] = ()) -> Packet:
    """A whole thread would bury the few messages that concern the history or were cited."""
    if not packet.whole_thread:
        return packet
    return packet_of(history.public, history.sealed.labelled_with_context() | packet.record_ids.intersection(cited))


def traced_items(history: History, packet: Packet, roles: Mapping[str, CitationRole]) -> list[tuple[ShownItem, Marked]]:
    """Each item beside the messages that it came from."""

    def sources(item: ShownItem) -> Marked:
        positions = sorted({*item.origins, *positions_of(history.public, item.ids_in_text)})
        messages = (history.public.messages[position] for position in positions)
        return [(message, roles.get(message.id or "")) for message in messages]

    return [(item, sources(item)) for item in packet.items]
