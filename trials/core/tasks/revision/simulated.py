"""A scripted reader for demonstrations: the oracle, with seeded mistakes. Its scores measure nothing."""

import random

from msgspec.structs import replace

from trials.core.memory.packet import Packet
from trials.core.tasks.revision.answer import Answer, DecisionAnswer


def simulated_answer(oracle: Answer, packet: Packet, slip_rate: float, rng: random.Random) -> str:
    if rng.random() < slip_rate / 10:
        return "Both decisions look fine to me."
    parts = (_with_mistake(part, packet, rng) if rng.random() < slip_rate else part for part in oracle.decisions)
    return Answer(tuple(parts)).as_text()


def _with_mistake(part: DecisionAnswer, packet: Packet, rng: random.Random) -> DecisionAnswer:
    cited = part.evidence_ids
    uncited = sorted(packet.record_ids.difference(part.evidence_ids))
    mistakes = [
        replace(part, evidence_ids=cited[:-1]),
        replace(part, evidence_ids=(*cited, *rng.sample(uncited, min(1, len(uncited))))),
        replace(part, decisive_premise_ids=tuple(packet.premises)),
    ]
    if part.action != "RETAIN":
        missed_the_change = replace(part, action="RETAIN", selected_option_id=next(iter(packet.options), None))
        mistakes += [replace(missed_the_change, unresolved_premise_ids=(), evidence_ids=cited[:-1])] * 4
    return rng.choice(mistakes)
