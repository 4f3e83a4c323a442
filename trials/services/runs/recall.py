"""A recall run's banks and trials."""

from functools import lru_cache

from trials.core.memory.history import Message
from trials.core.memory.interface import Turn
from trials.core.reports.run.summary import Result
from trials.core.runs.frozen import Frozen
from trials.core.runs.protocol import WITH_MEMORY
from trials.core.runs.readiness import Banks
from trials.core.runs.trial import Rig
from trials.core.studies.schedule import rotated
from trials.core.tasks.recall.grading import grade_draft, succeeded
from trials.models import Run, RunTrial
from trials.queries import runs
from trials.services.runs import plans


def plan(run: Run) -> None:
    """The modes rotate, so that none always goes first."""
    frozen = runs.frozen_of(run)
    assert frozen.suite is not None
    trials = (
        plans.PlannedTrial(case.id, index, mode, repeat + 1)
        for repeat in range(frozen.protocol.repeats)
        for index, case in enumerate(frozen.suite.cases)
        for mode in rotated(frozen.protocol.modes, index + repeat)
    )
    plans.store(run, trials)


def rig_for(run: Run) -> Rig:
    frozen = runs.frozen_of(run)
    return Rig(frozen.protocol, frozen.prompts, {k: v for banks in banks_of(run).values() for k, v in banks.items()})


def banks_of(run: Run) -> Banks:
    frozen = runs.frozen_of(run)
    return {
        mode: {
            _bank(run, mode, number): [Turn("source", Message(type="chatter", text=_text_of(frozen, user)))]
            for number, user in enumerate(_users(run))
        }
        for mode in frozen.protocol.memory_modes
    }


@lru_cache(maxsize=8)
def _users_of(run: Run, frozen_hash: str) -> list[str]:
    suite = runs.frozen_of(run).suite
    return suite.users if suite else []


def _users(run: Run) -> list[str]:
    return _users_of(run, run.frozen_hash)


def _text_of(frozen: Frozen, user: str) -> str:
    return frozen.suite.text_of(user) if frozen.suite else ""


def _bank(run: Run, mode: str, user_number: int) -> str:
    return f"revbench-{run.uuid.hex[:12]}-{mode}-{user_number}"


def attempt(run: Run, trial: RunTrial, rig: Rig) -> Result:
    frozen = runs.frozen_of(run)
    assert frozen.suite is not None
    case, protocol = frozen.suite.cases[trial.row_number], frozen.protocol
    bank = _bank(run, trial.column, _users(run).index(case.user)) if trial.column in WITH_MEMORY else None
    trace = rig.run(case.question, reviewed=protocol.reviews(trial.column), bank=bank)
    expected = None if case.expected is None else str(case.expected)
    grade = None if trace.draft is None else grade_draft(trace.draft, expected, unwrapping=protocol.unwrap)
    return Result(
        trial.row,
        trial.column,
        trial.repeat,
        succeeded(trace, grade, expected),
        grade,
        trace,
        known=expected is not None,
    )
