"""Plans a study: its size, reading time and power, and the warnings that a coordinator should see before locking it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import ceil

import msgspec

from trials.core.formats.tables import counted
from trials.core.memory.arm import CEILING
from trials.core.memory.built_in import tag
from trials.core.memory.packet import DEFAULT_WORD_CAP
from trials.core.stats.values import Gate
from trials.core.studies.protocol import ATTEMPTS, PER_ATTEMPT, StudyProtocol
from trials.core.studies.schedule import Design, Entry, design_study, rotate_arms
from trials.core.tasks.revision.instructions import ILLUSTRATIVE_FIXTURE, PRIVATE_CHAT, PUBLIC_KEYS
from trials.core.tasks.revision.metrics import TARGET_ERRORS

# The reading speed and answer time are assumed, not measured. A pilot's time on task is a better guide.
_WORDS_A_MINUTE = 200
_MINUTES_TO_ANSWER = 2
_MAX_HOURS = 6
FEWEST_FAMILIES = 10


class GatePower(msgspec.Struct, frozen=True):
    """A gate's power. `assumed` and `detectable` are true differences or, for a gate on one arm, true rates."""

    name: str
    is_contrast: bool
    assumed: float
    chance: float
    # The true value that would pass 80% of the time, or None if none would.
    detectable: float | None
    families_needed: int | None
    # The readers that `families_needed` would take, at the present number of trials per reader.
    readers_needed: int | None


class Plan(msgspec.Struct, frozen=True):
    """A study's size, reading time, warnings and power. Each pair of numbers is a minimum and a maximum."""

    seats: int
    trials: int
    trials_per_reader: tuple[int, int]
    trials_per_arm_in_a_seat: tuple[int, int]
    minutes_per_trial: float
    hours_per_reader: float
    # Extra to `hours_per_reader`: the time for one attempt, and for all attempts.
    minutes_to_qualify: tuple[int, int]
    histories: int
    histories_in_corpus: int
    cells: int
    cells_in_corpus: int
    arms_per_history: int
    families: int
    kinds: int
    histories_per_kind: tuple[int, int]
    families_by_gate: dict[str, int]
    warnings: list[str]
    power: list[GatePower]


def plan_study(
    protocol: StudyProtocol,
    entries: Sequence[Entry],
    status: str,
    own_words: Mapping[str, bool | None] | None = None,
    target_actions: Mapping[str, str] | None = None,
) -> Plan:
    """Plan a study. Raise `InputError`, with the reason, if its design cannot work.

    `own_words` says whether each arm shows a memory's own words, with None where that is not yet known.
    `target_actions` holds each history's keyed action, which a gate on an error rate needs.
    """
    design = design_study(protocol, entries)
    arms = len(protocol.arms)
    least = design.cells // design.seats_per_round
    most = ceil(design.cells / design.seats_per_round)
    minutes = _minutes_for_a_trial(protocol.word_cap)
    read = _histories_by_arm(design, protocol.arms)
    families = {entry.family for entry in design.histories}
    evidence = {gate.name: _evidence_for(gate, read, target_actions or {}) for gate in protocol.gates}
    per_kind = Counter(entry.kind for entry in design.histories)
    plan = Plan(
        seats=design.seats_per_round * protocol.overlap,
        trials=design.cells * protocol.overlap,
        trials_per_reader=(least, most),
        trials_per_arm_in_a_seat=(least // arms, ceil(most / arms)),
        minutes_per_trial=round(minutes, 1),
        hours_per_reader=round(most * minutes / 60, 1),
        minutes_to_qualify=_minutes_to_qualify() if protocol.qualification else (0, 0),
        histories=len(design.histories),
        histories_in_corpus=len(entries),
        cells=design.cells,
        cells_in_corpus=len(entries) * arms,
        arms_per_history=design.arms_per_history,
        families=len(families),
        kinds=len(per_kind),
        histories_per_kind=(min(per_kind.values()), max(per_kind.values())),
        families_by_gate={name: len(by_family) for name, by_family in evidence.items()},
        warnings=[],
        power=[],
    )
    plan.power.extend(_power(protocol, plan, evidence))
    if status == ILLUSTRATIVE_FIXTURE:
        plan.warnings.extend(_illustrative_warnings(protocol, len(set(design.group_of.values()))))
    if status == PUBLIC_KEYS:
        plan.warnings.append("Anyone can generate this corpus with its keys. For a blind study, generate your own.")
    if status == PRIVATE_CHAT:
        plan.warnings.append("The corpus holds private chat, and readers will see its text. Only names are replaced.")
    if any({entry.family for entry in of_arm} != families for of_arm in read.values()):
        plan.warnings.append("The seats are too few to give every family every arm. Add readers or drop an arm.")
    plan.warnings.extend(_warnings(protocol, plan))
    plan.warnings.extend(_blinding_warnings(own_words or {}))
    return plan


def _minutes_for_a_trial(word_cap: int) -> float:
    return _MINUTES_TO_ANSWER + word_cap / _WORDS_A_MINUTE


def _minutes_to_qualify() -> tuple[int, int]:
    one_attempt = PER_ATTEMPT * _minutes_for_a_trial(DEFAULT_WORD_CAP)
    return round(one_attempt), round(one_attempt * ATTEMPTS)


def _power(protocol: StudyProtocol, plan: Plan, evidence: Mapping[str, Counter[str]]) -> Iterator[GatePower]:
    if not protocol.gates:
        return
    from trials.core.stats import power  # SciPy stays out of start-up, and out of plans that have no gate.

    paired = plan.arms_per_history == len(protocol.arms)
    for gate in protocol.gates:
        by_family = evidence[gate.name]
        each = by_family.total() / len(by_family) if by_family else 1
        size = power.Size(len(by_family), each, paired, protocol.overlap, plan.seats)
        found = power.power_of(gate, size, protocol.assumed_gain)
        readers = None
        if found.families_needed:
            readers = protocol.overlap * ceil(plan.seats / protocol.overlap * found.families_needed / size.families)
        yield GatePower(gate.name, bool(gate.versus), *found, readers)


def _histories_by_arm(design: Design, arms: Sequence[str]) -> dict[str, list[Entry]]:
    if design.paired:
        return dict.fromkeys(arms, design.histories)
    read: dict[str, list[Entry]] = {arm: [] for arm in arms}
    for hand in rotate_arms(design.histories, design.seats_per_round, len(arms)):
        for entry, arm in hand:
            read[arms[arm]].append(entry)
    return read


def _evidence_for(gate: Gate, read: Mapping[str, list[Entry]], target_actions: Mapping[str, str]) -> Counter[str]:
    """Count, by family, the histories under the gate's arm that its verdict will rest on."""
    entries = read[gate.arm]
    if gate.versus:
        under_both = {entry.family for entry in read[gate.versus]}
        entries = [entry for entry in entries if entry.family in under_both]
    if gate.metric in TARGET_ERRORS:
        keyed, _ = TARGET_ERRORS[gate.metric]
        entries = [entry for entry in entries if target_actions[entry.id] in keyed]
    return Counter(entry.family for entry in entries)


def _illustrative_warnings(protocol: StudyProtocol, groups: int) -> Iterator[str]:
    yield (
        f"This corpus is for teaching, so treat the study as a pilot. It allows {counted(groups, 'trial')} a person, "
        "its families repeat the same rules, and its keys are public."
    )
    also = ", and on the pairs used in the qualification round," if protocol.qualification else ""
    yield f"Trials on the worked example's pair{also} will be marked exposed and left out of blind totals."


def _warnings(protocol: StudyProtocol, plan: Plan) -> Iterator[str]:
    least, most = plan.trials_per_reader
    if plan.hours_per_reader > _MAX_HOURS:
        yield (
            f"{most} trials would take a reader about {plan.hours_per_reader:g} hours. Nobody should carry more than "
            f"{_MAX_HOURS}. Ask for fewer trials a reader, and add readers."
        )
    if (asked := protocol.trials_per_reader) and least < asked:
        yield f"To keep the design balanced, some readers get {counted(least, 'trial')}, not {asked}."
    if plan.histories < plan.histories_in_corpus:
        yield f"The seats cover {plan.histories} of {plan.histories_in_corpus} histories. The others are not read."
    if plan.arms_per_history < len(protocol.arms):
        yield (
            f"Each history is read under {plan.arms_per_history} of {len(protocol.arms)} arms, so contrasts are paired "
            f"only within families. Pairing every history takes {len(protocol.arms) * protocol.overlap} readers."
        )
    if plan.families < FEWEST_FAMILIES:
        yield f"Families are the independent unit, and with {plan.families}, intervals will be wide. Aim for 10."
    for gate in protocol.gates:
        if gate.metric in TARGET_ERRORS and (count := plan.families_by_gate[gate.name]) < plan.families:
            yield f"The gate {gate.name} rests on {count} of {plan.families} families. The rest cannot show its error."
    if weak := [gate.name for gate in plan.power if gate.chance < 0.5]:
        yield f"At the assumed gain, these gates would more likely than not fail to pass: {', '.join(weak)}."
    if protocol.overlap == 1:
        yield "With an overlap of 1 no two people read the same packet, so agreement between readers will be undefined."
    if protocol.feedback == "immediate":
        yield "Immediate feedback teaches the rules, so a reader's later trials will be easier than their first."
    if protocol.recruitment and not protocol.consent:
        yield "There is no consent text, so people from the platform will not be told what they are agreeing to."
    if protocol.why_no_way_back:
        yield f"The study cannot be locked yet. {protocol.why_no_way_back}"
    for arm in map(tag, protocol.arms):
        if arm.label == CEILING:
            yield f"{arm.name} is made from the key. It is a ceiling for the readers, and no memory."
        elif arm.label:
            yield f"{arm.name} is labelled {arm.label}. Until a readout changes a packet, no gate on it is tested."
    if "full_history" in protocol.arms:
        yield "full_history ignores the word cap, so its trials take longer than this, and readers can spot it."


def _blinding_warnings(own_words: Mapping[str, bool | None]) -> Iterator[str]:
    rewriting = [arm for arm, is_rewritten in own_words.items() if is_rewritten is not False]
    with_messages = [arm for arm, is_rewritten in own_words.items() if not is_rewritten and arm != "no_memory"]
    if any(one != other for one in rewriting for other in with_messages):
        will = "will" if any(own_words.values()) else "may"
        yield (
            f"Under {', '.join(rewriting)} readers {will} get a memory's own words. They can tell rewritten text from "
            "original messages, so they are not blind to which of the two an arm gives."
        )
