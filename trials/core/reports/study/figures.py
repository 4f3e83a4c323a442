"""Computes a study's report. An undefined figure is None, beside its reason."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from statistics import quantiles
from typing import Any

import msgspec

from trials.core.formats import jsontext
from trials.core.memory.built_in import tag
from trials.core.memory.packet import packet_of
from trials.core.reports import gates
from trials.core.reports.study.agreement import agreement_by_field
from trials.core.reports.study.record import Record
from trials.core.reports.study.trials import ENDINGS, Trial, blind_trials, endings, observe
from trials.core.stats import estimates
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.answer import ACTIONS
from trials.core.tasks.revision.readers.baselines import BASELINES
from trials.core.tasks.revision.scoring.score import CAUSE_MEANINGS, ERROR_MEANINGS, OUTCOMES
from trials.core.tasks.revision.scoring.scorer import Scorer


def compute(record: Record) -> dict[str, Any]:
    """Plain JSON values. `wording.with_words` adds the sentences."""
    head, protocol, trials = record.head, record.protocol, blind_trials(record)
    tags = {arm: tag(arm, tested=arm in head.manifest["tested_arms"]) for arm in protocol.arms}
    by_arm, people, ended = _by_arm(record, trials), head.readers != "model", endings(record, trials)
    amended = bool(record.excluded or record.corrected())
    as_locked = _by_arm(record, blind_trials(record, as_locked=True)) if amended else None
    report = {
        # Every amendment, a withdrawal included, makes a new one.
        "version": 1 + len(record.amendments),
        "slug": protocol.slug,
        "question": protocol.question,
        **{name: getattr(head, name) for name in ("corpus", "status", "readers", "model", "lock_hash", "cautions")},
        "word_cap": protocol.word_cap,
        "closed": head.closed_at is not None,
        "unblinded_early": any(entry.kind == "unblinding" for entry in record.amendments),
        "score_version": max([1, *(entry.score_version or 1 for entry in record.amendments)]),
        "amendments": [{"kind": e.kind, "at": e.at, "history": e.history, "text": e.text} for e in record.amendments],
        "planned": ended.total(),
        "flow": [
            {"outcome": name, "trials": sum(counts.values()), "by_arm": counts}
            for name in ENDINGS
            for counts in [{arm: ended[arm, name] for arm in protocol.arms}]
        ],
        # A replacement may have answered those trials since, so the flow need not show them.
        "erased_answers": len(head.erased),
        "families": len({trial.history.family for trial in trials}),
        "arms": [{"arm": arm, "label": tags[arm].label, **_arm(record, by_arm[arm], people)} for arm in protocol.arms],
        "baselines": _baselines(trials),
        "gates": [
            gates.judge(gate, by_arm, tags, people=people)
            | {"as_locked": as_locked and gates.judge(gate, as_locked, tags, people=people)}
            for gate in protocol.gates
        ],
        "contrasts": gates.secondary_contrasts(protocol.gates, by_arm, people=people),
        "kinds": _breakdown(record, trials, "kind", lambda trial: trial.history.kind or "none"),
        "by_reader": _breakdown(record, trials, "reader", lambda trial: trial.given.reader),
        "agreement": agreement_by_field(
            (cell[0].history.family, [trial.target for trial in cell if trial.target])
            for cell in _grouped(trials, _cell).values()
        ),
    }
    plain: dict[str, Any] = jsontext.decode(jsontext.encode(report), dict)
    return plain


def cell_rates(record: Record) -> list[list[Any]]:
    """For comparing studies: each cell's arm, history, fingerprint, family and mean primary outcome."""
    return [
        [*cell[::-1], jsontext.digest([found[0].history, record.packets[cell]])[:16], found[0].history.family, mean]
        for cell, found in _grouped(blind_trials(record), _cell).items()
        for mean in [sum(trial.score.primary or 0 for trial in found) / len(found)]
    ]


def _cell(trial: Trial) -> Cell:
    return Cell(trial.given.history, trial.given.arm)


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], Any]) -> dict[Any, list[Trial]]:
    groups: dict[Any, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(key(trial), []).append(trial)
    return groups


def _by_arm(record: Record, trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    return {arm: [] for arm in record.protocol.arms} | _grouped(trials, lambda trial: trial.given.arm)


def _arm(record: Record, trials: Sequence[Trial], people: bool) -> dict[str, Any]:
    oracle = {}
    for cell, (first, *_) in _grouped(trials, _cell).items():
        scorer = Scorer(first.history, record.packets[cell])
        oracle[cell.history] = scorer.score(scorer.oracle_answer).primary or 0
    primary, unanswered = observe(trials, "primary"), [trial for trial in trials if not trial.target]
    causes = Counter(decision.cause for trial in trials for decision in trial.score.decisions)
    actions = Counter[tuple[str, str]](
        (t.history.sealed.target_key.action, t.target.action if t.target else "none") for t in trials
    )
    return estimates.rate(primary, people=people) | {
        "oracle": estimates.rate([one._replace(value=oracle[one.history]) for one in primary]),
        "outcomes": {name: estimates.rate(observe(trials, name)) for name in OUTCOMES[1:]},
        "errors": {
            name: estimates.rate(observe(trials, name)) | {"without_answer": len(observe(unanswered, name))}
            for name in ERROR_MEANINGS
        },
        "decisions": 2 * len(trials),
        "failures": {cause: causes[cause] for cause in CAUSE_MEANINGS} | {"no_answer": 2 * len(unanswered)},
        "confusion": {keyed: {given: actions[keyed, given] for given in (*ACTIONS, "none")} for keyed in ACTIONS},
        "both_of_a_pair": _both_of_a_pair(trials),
        "seconds": _seconds(trials),
    }


def _both_of_a_pair(trials: Iterable[Trial]) -> dict[str, int]:
    """Nobody reads both, so each answer to one history is matched with each answer to the other."""
    right = matches = 0
    for pair, found in _grouped(trials, lambda trial: trial.history.pair).items():
        sides = list(_grouped(found, lambda trial: trial.history.id).values())
        if pair is not None and len(sides) == 2:
            one, other = ([trial.score.primary or 0 for trial in side] for side in sides)
            right, matches = right + sum(one) * sum(other), matches + len(one) * len(other)
    return {"successes": right, "trials": matches}


def _seconds(trials: Sequence[Trial]) -> dict[str, float | None]:
    times = [trial.given.seconds for trial in trials]
    cuts = quantiles(times, method="inclusive") if len(times) > 1 else [times[0] if times else None] * 3
    return dict(zip(("lower_quartile", "median", "upper_quartile"), cuts, strict=True)) | {"total": sum(times)}


def _baselines(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """On the histories that have a blind trial."""
    histories = {trial.history.id: trial.history for trial in trials}

    @cache
    def scorer(name: str) -> Scorer:
        return Scorer(histories[name], packet_of(histories[name].public, ()))

    rows = []
    for name, baseline in BASELINES.items():
        scores = [msgspec.structs.asdict(scorer(h.id).score(baseline(h.public))) for h in histories.values()]
        counts = {outcome: sum(score[outcome] for score in scores) for outcome in ("primary", "action_only")}
        rows.append({"name": name, "histories": len(histories), **counts})
    return rows


def _breakdown(record: Record, trials: Sequence[Trial], name: str, key: Callable[[Trial], str]) -> list[dict[str, Any]]:
    def counts(found: Sequence[Trial]) -> dict[str, int]:
        return {"successes": sum(trial.score.primary or 0 for trial in found), "trials": len(found)}

    return [
        {name: value, **counts(found), "median_seconds": _seconds(found)["median"]}
        | {"by_arm": {arm: counts(own) for arm, own in _by_arm(record, found).items()}}
        for value, found in sorted(_grouped(trials, key).items())
    ]
