"""Computes a study's estimates from its record."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import quantiles
from typing import Any, TypeVar

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from trials.core.memory.effort import Built, MemoryStats, memory_stats
from trials.core.memory.packet import packet_of
from trials.core.reports.estimates import AmendmentNote, ArmEstimates, GateResult
from trials.core.reports.estimator import Estimator
from trials.core.reports.shortfalls import shortfall_of
from trials.core.reports.study.estimates import (
    BaselineCounts,
    Breakdown,
    CellRate,
    Ending,
    ErrorRate,
    OfKind,
    OfReader,
    StudyArm,
    StudyEstimates,
    Successes,
    Times,
)
from trials.core.reports.study.record import (
    ENDINGS,
    Attribution,
    Record,
    Trial,
    attribute,
    blind_trials,
    endings,
    study_table,
)
from trials.core.reports.table import Row, is_damaged
from trials.core.stats.agreement import Unit, agreement
from trials.core.stats.estimates import rate
from trials.core.stats.values import FieldAgreement
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.answer import ACTIONS, DecisionAnswer
from trials.core.tasks.revision.baselines import BASELINES
from trials.core.tasks.revision.diagnosis import Diagnosis, Examiner
from trials.core.tasks.revision.metrics import CLAIMED_SHARE, ERROR_MEANINGS, EVIDENCE_SHARE, PAIR_CORRECT
from trials.core.tasks.revision.scorer import CAUSE_MEANINGS, CAUSES_ON_ITEMS, Scorer

T = TypeVar("T")


def compute(record: Record) -> StudyEstimates:
    head = record.head
    protocol = record.protocol
    trials = blind_trials(record)
    attribution = attribute(record, trials)
    estimator = _estimator(record, trials, attribution.causes)
    without = _metrics_left_out(record)
    lead_metric = "action_only" if PAIR_CORRECT in without else PAIR_CORRECT
    common = estimator.estimates(protocol.gates, without, lead_metric)
    ranks = estimator.ranks() if estimator.people else {}
    by_arm = _by_arm(record, trials)
    diagnoses = _diagnoses(record, trials)
    ended = endings(record, trials)
    flow = {name: {arm: ended[arm, name] for arm in protocol.arms} for name in ENDINGS}
    if not any(flow["refused"].values()):  # Release 0.1 had no such row, and its bundles must verify.
        del flow["refused"]
    return StudyEstimates(
        clusters=common.clusters,
        conditions=[
            _arm(
                record,
                replace(arm, ranks=ranks.get(arm.condition)),
                by_arm[arm.condition],
                estimator,
                attribution,
                diagnoses[arm.condition],
            )
            for arm in common.conditions
        ],
        gates=[
            replace(gate, as_locked=locked, with_every_reader=with_all)
            for gate, locked, with_all in zip(common.gates, _as_locked(record), _with_every_reader(record), strict=True)
        ],
        contrasts=common.contrasts,
        categories=common.categories or {},
        flags=common.flags,
        version=1 + len(record.amendments),
        slug=protocol.slug,
        question=protocol.question,
        **{name: getattr(head, name) for name in ("corpus", "status", "readers", "model", "lock_hash", "cautions")},
        word_cap=protocol.word_cap,
        closed=head.closed_at is not None,
        unblinded_early=any(entry.kind == "unblinding" for entry in record.amendments),
        score_version=max([1, *(entry.score_version or 1 for entry in record.amendments)]),
        amendments=[AmendmentNote(one.kind, one.at, one.history, one.text, one.reader) for one in record.amendments],
        planned=ended.total(),
        flow=[Ending(name, sum(counts.values()), counts) for name, counts in flow.items()],
        erased_answers=len(head.erased),
        baselines=_baselines(record, trials),
        kinds=[OfKind(kind=kind, **asdict(row)) for kind, row in _breakdown(record, trials, lambda t: t.history.kind)],
        by_reader=[
            OfReader(reader=who, **asdict(row)) for who, row in _breakdown(record, trials, lambda t: t.submitted.reader)
        ],
        agreement=_agreement_by_field(trials),
        lead_metric=lead_metric,
        lead_contrasts=common.lead_contrasts or [],
        memories=list(_memories(record)),
    )


def _agreement_by_field(trials: Iterable[Trial]) -> dict[str, FieldAgreement]:
    """Measure agreement on each field of the target decision. Controls always retain, so they would inflate it."""
    cells = _grouped(trials, _cell).values()

    def units(values_of: Callable[[DecisionAnswer], Iterable[Any]]) -> list[Unit]:
        return [
            Unit(cell[0].history.family, [frozenset(values_of(trial.target)) for trial in cell if trial.target])
            for cell in cells
        ]

    return {
        "action": agreement(units(lambda answer: [answer.action]), categories=len(ACTIONS)),
        "option": agreement(units(lambda answer: [answer.selected_option_id])),
        "decisive": agreement(units(lambda answer: answer.decisive_premise_ids)),
        "unresolved": agreement(units(lambda answer: answer.unresolved_premise_ids)),
        "evidence": agreement(units(lambda answer: answer.evidence_ids)),
    }


def _metrics_left_out(record: Record) -> list[str]:
    """List the metrics not to estimate. A study under the first scorer keeps the set that it was released with."""
    if record.head.manifest["scorer_version"] == 1:
        return [EVIDENCE_SHARE, CLAIMED_SHARE, PAIR_CORRECT]
    found = (one.packet for one in record.searched() if one.packet)
    has_claims = any(packet.counted for packet in (*record.packets.values(), *found))
    return [CLAIMED_SHARE] * (not has_claims) + [PAIR_CORRECT] * (record.head.readers != "model")


def _memories(record: Record) -> Iterator[MemoryStats]:
    for arm in record.protocol.arms:
        built = [Built(packet, record.efforts.get(cell)) for cell, packet in record.packets.items() if cell.arm == arm]
        if arm in record.agents:
            own = (one for one in record.searched() if one.arm == arm and one.disposition != "error")
            built = [Built(one.packet, one.effort) for one in own if one.packet]
        if arm in record.rewritten_arms or any(effort for _, effort in built):
            yield memory_stats(arm, built)


def cell_rates(record: Record) -> Iterator[CellRate]:
    for cell, trials in _grouped(blind_trials(record), _cell).items():
        yield CellRate(cell.arm, cell.history, "", trials[0].history.family, _successes(trials).successes / len(trials))


def _estimator(record: Record, trials: Sequence[Trial], causes: Mapping[str, Mapping[str, str]]) -> Estimator:
    table = study_table(record, trials, causes)
    rows = {arm: list[Row]() for arm in record.protocol.arms} | _grouped(table.rows, lambda row: row.arm)
    damaged = [arm for arm, own in rows.items() if is_damaged([row.disposition for row in own])]
    return Estimator(
        table,
        rows,
        people=record.head.readers != "model",
        silent=[arm for arm, own in rows.items() if all("no_answer" in row.causes for row in own)],
        # Under earlier scorers a damaged arm's gates got verdicts, and their bundles must still verify.
        damaged=damaged if record.head.manifest["scorer_version"] > 2 else (),
        # A rewritten arm has this score only for its empty packets, whose mean would be mistaken for the arm's.
        unknown={
            (arm, "support_in_packet"): f"{arm} gives its own words, which the oracle cannot read."
            for arm in record.rewritten_arms
        },
    )


def _as_locked(record: Record) -> Sequence[GateResult | None]:
    if not any(entry.kind in ("exclusion", "correction", "retry") for entry in record.amendments):
        return [None] * len(record.protocol.gates)
    return _judge_gates(record, blind_trials(record, as_locked=True))


def _with_every_reader(record: Record) -> Sequence[GateResult | UnsetType]:
    if not record.excluded_readers:
        return [UNSET] * len(record.protocol.gates)
    return _judge_gates(record, blind_trials(record.with_every_reader()))


def _judge_gates(record: Record, trials: Sequence[Trial]) -> list[GateResult]:
    estimator = _estimator(record, trials, {})
    return [estimator.judge(gate) for gate in record.protocol.gates]


def _cell(trial: Trial) -> Cell:
    return Cell(trial.submitted.history, trial.submitted.arm)


def _grouped(items: Iterable[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups: dict[Any, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _by_arm(record: Record, trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    return {arm: [] for arm in record.protocol.arms} | _grouped(trials, lambda trial: trial.submitted.arm)


def _diagnoses(record: Record, trials: Iterable[Trial]) -> dict[str, list[Diagnosis]]:
    """Diagnose, by arm, each packet that has a blind trial."""
    diagnoses = {arm: list[Diagnosis]() for arm in record.protocol.arms}
    for history, packets in record.shown(map(_cell, trials)):
        examiner = Examiner(history)
        for arm, packet in packets.items():
            diagnoses[arm].append(examiner.diagnose(packet, record.protocol.word_cap, record.scorer(history, packet)))
    return diagnoses


def _arm(
    record: Record,
    common: ArmEstimates,
    trials: Sequence[Trial],
    estimator: Estimator,
    attribution: Attribution,
    diagnoses: Sequence[Diagnosis],
) -> StudyArm:
    arm = common.condition
    oracle = {one.history: int(not one.failed) for one in diagnoses}
    on_own_packet = {
        (trial.history.id, trial.submitted.reader): _oracle_score(record.scorer(trial.history, packet))
        for trial in trials
        if (packet := trial.submitted.packet) and not packet.items
    }
    is_rewritten = arm in record.rewritten_arms
    readable = [] if is_rewritten else estimator.observe(arm, "primary")
    possible = [cause for cause in CAUSE_MEANINGS if record.rewritten_arms or cause not in CAUSES_ON_ITEMS]
    failures = dict.fromkeys([*possible, "no_answer"], 0) | estimator.failures(arm)
    unanswered = [trial for trial in trials if not trial.target]
    actions = Counter[tuple[str, str]](
        (t.history.sealed.target_key.action, t.target.action if t.target else "none") for t in trials
    )
    return StudyArm(
        **asdict(replace(common, failures=failures, shortfall=shortfall_of(diagnoses))),
        oracle=rate(
            [one._replace(value=on_own_packet.get((one.sample, one.reader), oracle[one.sample])) for one in readable]
        ),
        errors={
            name: ErrorRate(
                **asdict(rate(estimator.observe(arm, name))),
                without_answer=sum(name in trial.errors for trial in unanswered),
            )
            for name in ERROR_MEANINGS
        },
        decisions=2 * len(trials),
        confusion={keyed: {action: actions[keyed, action] for action in (*ACTIONS, "none")} for keyed in ACTIONS},
        both_of_a_pair=_both_of_a_pair(trials),
        seconds=_times(trials),
        rewritten=is_rewritten,
        right_only_as_rewritten=attribution.reversed.get(arm),
    )


def _oracle_score(scorer: Scorer) -> int:
    return scorer.score(scorer.oracle_answer).primary or 0


def _successes(trials: Sequence[Trial]) -> Successes:
    return Successes(successes=sum(trial.score.primary or 0 for trial in trials), trials=len(trials))


def _both_of_a_pair(trials: Iterable[Trial]) -> Successes:
    """Count fully right pairs. Nobody reads both histories, so each answer to one is matched with each to the other."""
    matches = Successes(successes=0, trials=0)
    for pair, found in _grouped(trials, lambda trial: trial.history.pair).items():
        sides = [_successes(side) for side in _grouped(found, lambda trial: trial.history.id).values()]
        if pair is not None and len(sides) == 2:
            matches.successes += sides[0].successes * sides[1].successes
            matches.trials += sides[0].trials * sides[1].trials
    return matches


def _times(trials: Sequence[Trial]) -> Times:
    times = [trial.submitted.seconds for trial in trials if not trial.submitted.cached]
    lower, median, upper = quantiles(times, method="inclusive") if len(times) > 1 else [times[0] if times else None] * 3
    return Times(lower, median, upper, sum(times))


def _baselines(record: Record, trials: Sequence[Trial]) -> list[BaselineCounts]:
    """Score each baseline on the histories that have a blind trial."""
    histories = {trial.history.id: trial.history for trial in trials}.values()
    scorers = [(history.labelled, record.scorer(history, packet_of(history.public, ()))) for history in histories]
    rows = []
    for name, baseline in BASELINES.items():
        scores = [scorer.score(baseline(public)) for public, scorer in scorers]
        primary = sum(score.primary or 0 for score in scores)
        rows.append(BaselineCounts(name, len(histories), primary, sum(score.action_only or 0 for score in scores)))
    return rows


def _breakdown(
    record: Record, trials: Sequence[Trial], key: Callable[[Trial], str | None]
) -> Iterator[tuple[str, Breakdown]]:
    for value, found in sorted(_grouped(trials, lambda trial: key(trial) or "none").items()):
        by_arm = {arm: _successes(own) for arm, own in _by_arm(record, found).items()}
        yield value, Breakdown(**asdict(_successes(found)), median_seconds=_times(found).median, by_arm=by_arm)
