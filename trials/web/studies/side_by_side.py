"""One decision's answer beside its key and its packet, ready for a template."""

from typing import NamedTuple

from trials.core.memory.history import Message
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.review import CitationRole, citation_roles, part_for, well_formed
from trials.models import AuditRow


class Comparison(NamedTuple):
    row: AuditRow
    answer: DecisionAnswer | None
    key: DecisionKey
    packet: list[tuple[Message, CitationRole | None]]
    # Needed records that never reached the packet.
    lost: list[Message]
    cited_but_not_shown: list[str]


def compare(history: History, packet: Packet, row: AuditRow) -> Comparison:
    key = history.sealed.key[row.decision_id]
    shown = packet.record_ids
    answer = part_for(well_formed(row.submission.answer, history.sealed.key), row.decision_id)
    cited = answer.evidence_ids if answer else ()
    roles = citation_roles(key, cited, shown)
    return Comparison(
        row=row,
        answer=answer,
        key=key,
        packet=[(message, roles.get(message.id or "")) for message in packet.messages],
        lost=[message for message in history.public.messages if roles.get(message.id or "") == "lost"],
        cited_but_not_shown=[record_id for record_id in cited if record_id not in shown],
    )
