"""Who reads a study. A revision run keeps its answers in a study, and only this module tells such a one apart."""

from collections.abc import Mapping
from typing import Any, Literal

from django.db.models import QuerySet

from trials.core.formats.jsontext import FrozenDocument
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.protocol import CACHED
from trials.core.studies import schedule
from trials.errors import ConflictError
from trials.models import Participant, Run, Study
from trials.models.audit import FORMAT, UNANSWERED
from trials.queries import corpora, runs


class Readers:
    """People, or scripts that stand in for them. Their coordinator locks the study, seats them and closes it."""

    run: Run | None = None
    # Why a decision can have no well-formed answer.
    causes_of_no_answer: tuple[str, ...] = (FORMAT,)
    # After a lock that failed, the next attempt takes the corpus as it then stands.
    keeps_corpus_version = False

    def __init__(self, study: Study) -> None:
        self.study = study

    @property
    def kind(self) -> Literal["people", "simulated", "model"]:
        return "simulated" if self.study.protocol.simulated else "people"

    @property
    def model_name(self) -> str | None:
        return None

    @property
    def answers_visible(self) -> bool:
        return self.study.closed_at is not None or self.study.unblinded_at is not None

    def require_led_by_coordinator(self) -> None:
        pass

    def seats(self, entries: list[schedule.Entry]) -> list[list[schedule.Cell]]:
        return schedule.make_schedule(self.study.protocol, entries)

    @property
    def memories(self) -> Mapping[str, MemorySettings]:
        """Those that are described in a run's protocol, and not registered."""
        return {}

    def manifest_parts(self) -> dict[str, Any]:
        return {"run": None}

    def frozen_run(self) -> FrozenDocument | None:
        return None

    def cautions(self) -> list[str]:
        return []

    def flags(self) -> list[str]:
        return []

    def cached_slots(self) -> set[int | None]:
        """Those that an earlier run's reply stood for."""
        return set()


class _Model(Readers):
    run: Run
    causes_of_no_answer = UNANSWERED
    keeps_corpus_version = True

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.run = study.run

    @property
    def kind(self) -> Literal["model"]:
        return "model"

    @property
    def model_name(self) -> str:
        return self.run.model_name

    @property
    def answers_visible(self) -> bool:
        return True

    def require_led_by_coordinator(self) -> None:
        raise ConflictError("This study holds a model run's answers. The run locks it, fills it and closes it.")

    def seats(self, entries: list[schedule.Entry]) -> list[list[schedule.Cell]]:
        assert self.study.version is not None
        families = corpora.families(self.study.version, runs.frozen_of(self.run).protocol.limit)
        return schedule.every_cell(self.study.protocol, [entry for entry in entries if entry.family in families])

    @property
    def memories(self) -> Mapping[str, MemorySettings]:
        return runs.frozen_of(self.run).protocol.outside_memories()

    def manifest_parts(self) -> dict[str, Any]:
        return {"run": self.run.frozen_hash, "scorer_version": runs.frozen_of(self.run).scorer_version}

    def frozen_run(self) -> FrozenDocument:
        return runs.document_of(self.run)

    def cautions(self) -> list[str]:
        return runs.cautions(self.run)

    def flags(self) -> list[str]:
        return runs.flags(self.run)

    def cached_slots(self) -> set[int | None]:
        trials = self.run.trials.iterator(200) if CACHED in self.flags() else ()
        return {trial.slot_id for trial in trials if runs.result_of(trial).trace.cached}


def readers_of(study: Study) -> Readers:
    return _Model(study) if study.read_by_model else Readers(study)


def read_by_people(studies: QuerySet[Study]) -> QuerySet[Study]:
    return studies.filter(read_by_model=False)


def seated_models() -> QuerySet[Participant]:
    return Participant.objects.filter(study__read_by_model=True)
