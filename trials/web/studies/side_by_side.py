"""One decision's answer beside its key and its packet, ready for a template."""

from typing import NamedTuple

from trials.core.memory.history import Message
from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.key import DecisionKey
from trials.core.tasks.revision.scoring.review import RecordMark, part_for, record_marks, well_formed
from trials.models import Mark


class Comparison(NamedTuple):
    mark: Mark
    given: DecisionAnswer | None
    key: DecisionKey
    packet: list[tuple[Message, RecordMark | None]]
    # Needed records that never reached the packet.
    lost: list[Message]
    cited_but_not_shown: list[str]


def compare(history: History, packet: Packet, mark: Mark) -> Comparison:
    key, shown = history.sealed.key[mark.decision_id], packet.record_ids
    given = part_for(well_formed(mark.submission.answer, history.sealed.key), mark.decision_id)
    cited = given.evidence_ids if given else ()
    marks = record_marks(key, cited, shown)
    return Comparison(
        mark=mark,
        given=given,
        key=key,
        packet=[(message, marks.get(message.id or "")) for message in packet.messages],
        lost=[message for message in history.public.messages if marks.get(message.id or "") == "lost"],
        cited_but_not_shown=[record_id for record_id in cited if record_id not in shown],
    )
