"""A record's answers as blind trials, with the value of every metric."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from trials.core.reports.study.record import Record, Scores, Submitted
from trials.core.stats.values import Observation
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.answer import DecisionAnswer
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.scoring.error_rates import errors_in
from trials.core.tasks.revision.scoring.review import part_for, well_formed
from trials.core.tasks.revision.scoring.score import CLAIMED_SHARE, EVIDENCE_SHARE, OUTCOMES, PAIR_CORRECT, Score

ENDINGS = ("scored", "format_failure", "withheld", "refused", "error", "exposed", "excluded", "withdrawn", "unanswered")


class Trial(NamedTuple):
    submitted: Submitted
    history: History
    score: Score
    # The answer for the target, unless there is no well-formed one.
    target: DecisionAnswer | None
    errors: dict[str, bool]

    @property
    def ending(self) -> str:
        if self.submitted.disposition != "answered":
            return self.submitted.disposition
        return "scored" if self.target else "format_failure"


def blind_trials(record: Record, *, as_locked: bool = False) -> list[Trial]:
    """`as_locked` sets every correction, exclusion and retry aside."""
    histories = record.histories if as_locked else {**record.histories, **record.corrected()}
    excluded = set() if as_locked else record.excluded
    excluded_readers = set() if as_locked else record.excluded_readers
    trials = []
    for submitted in record.answers:
        if not submitted.exposed and submitted.history not in excluded and submitted.reader not in excluded_readers:
            history = histories[submitted.history]
            scores = record.scores[submitted.session]
            if as_locked and submitted.retried:
                submitted = replace(submitted, disposition="error", answer="")
                no_answer = record.scorer(history, record.packets[Cell(submitted.history, submitted.arm)]).score_text(
                    ""
                )
                scores = Scores(no_answer, no_answer)
            answer = well_formed(submitted.answer, history.sealed.key)
            target = part_for(answer, history.sealed.target)
            errors = errors_in(answer, history.sealed)
            trials.append(Trial(submitted, history, scores.locked if as_locked else scores.latest, target, errors))
    return trials


def observe(trials: Iterable[Trial], metric: str) -> list[Observation]:
    """An error is observed only on histories that can show it."""
    if metric == PAIR_CORRECT:
        return _pairs(trials)
    if metric == CLAIMED_SHARE:
        trials = list(trials)
        shares = zip(observe(trials, EVIDENCE_SHARE), (trial.score.claimed_share for trial in trials), strict=True)
        return [one if claimed is UNSET else one._replace(value=claimed) for one, claimed in shares]
    is_in_the_score = metric in (*OUTCOMES, EVIDENCE_SHARE)
    values = ((t, getattr(t.score, metric) if is_in_the_score else t.errors.get(metric)) for t in trials)
    return [Observation(t.history.family, t.history.id, t.submitted.reader, v) for t, v in values if v is not None]


def _pairs(trials: Iterable[Trial]) -> list[Observation]:
    """Of one arm's trials. The sample is the pair, so repeats never make a figure surer than the pairs allow."""
    outcomes: dict[tuple[str, str, str], list[int]] = {}
    for trial in trials:
        if trial.history.pair:
            place = trial.history.family, trial.history.pair, trial.submitted.reader
            outcomes.setdefault(place, []).append(trial.score.action_only or 0)
    return [Observation(*place, min(both)) for place, both in outcomes.items() if len(both) == 2]


def endings(record: Record, trials: Iterable[Trial]) -> Counter[tuple[str, str]]:
    """How every planned trial ended, by arm. An excluded reader's trials may have been planned a second time."""
    blind = {(trial.submitted.seat, trial.submitted.position): trial.ending for trial in trials}
    others = dict.fromkeys(record.head.erased, "withdrawn")
    excluded_readers = record.excluded_readers
    for one in record.answers:
        others[one.seat, one.position] = "excluded" if one.reader in excluded_readers else "exposed"
    excluded = record.excluded
    return Counter(
        (cell.arm, "excluded" if cell.history in excluded else blind.get(slot) or others.get(slot, "unanswered"))
        for slot, cell in record.planned().items()
    )
