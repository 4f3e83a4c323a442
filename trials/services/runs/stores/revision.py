"""The revision task's corpora. Each run gets a study, so that one audit and one bundle serve models and people."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.memory.built_in import ARMS, Tag, describe
from trials.core.reports.study.report import StudyReport
from trials.core.runs.frozen import Frozen
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.results import Result
from trials.core.studies.protocol import StudyProtocol
from trials.core.tasks.revision.checks.tally import recipe
from trials.core.tasks.revision.files.corpus import load_corpus
from trials.core.tasks.revision.protocol import RevisionProtocol
from trials.core.tasks.revision.solving.scorability import why_unscorable
from trials.core.tasks.revision.task import CorpusStamp, RevisionTask
from trials.core.tasks.task import Sample
from trials.errors import ConflictError
from trials.models import Bundle, Corpus, Exposure, Run, RunTrial, Slot, Study, User
from trials.queries import arms, corpora, planning, results
from trials.services.corpora import managing
from trials.services.keys import sealed, showing
from trials.services.runs.plans import PlannedTrial
from trials.services.runs.stores import model_answers
from trials.services.runs.stores.base import Choice, Resolved, TaskStore, file_named
from trials.services.studies import analysis, closing, locking, reports
from trials.services.transactions.row_locks import lock_corpus_row


class RevisionStore(TaskStore):
    task: RevisionTask
    html_files = ("report.html", "study-report.html")  # Release 0.1 wrote only the second.

    def choices(self, person: User) -> dict[str, Choice]:
        names = corpora.visible(person).filter(retired_at=None).values_list("name", flat=True)
        return {
            "corpus": Choice({name: name for name in names}),
            "arms": Choice({arm.name: describe(arm) for arm in arms.offered()}, ticked=["decision_ledger", "nn_full"]),
        }

    def resolve(self, protocol: RevisionProtocol, person: User | None, folder: Path | None) -> Resolved:
        if path := file_named(protocol.corpus, folder):
            content = load_corpus(path)
            arms.require_known(protocol.arms)
            stamp = CorpusStamp(content.name, content.status, content.content_hash(), _recipe(protocol))
            return Resolved(self.task.frozen(replace(protocol, corpus=content.name), stamp), content)
        corpus = planning.usable_corpus(person, protocol.corpus) if person else corpora.managed(None, protocol.corpus)
        version = corpus.current
        arms.require_known(protocol.arms, version)
        stamp = CorpusStamp(corpus.name, version.status, version.content_hash, _recipe(protocol))
        return Resolved(self.task.frozen(replace(protocol, corpus=corpus.name), stamp))

    def material_today(self, frozen: Frozen) -> Any:
        return replace(frozen.material, recipe=_recipe(frozen.protocol))

    def count_samples(self, resolved: Resolved) -> int:
        stamp = resolved.frozen.material
        if corpus := Corpus.objects.filter(name=stamp.name).first():
            _require_as_frozen(corpus, stamp)
        if resolved.unstored:
            count = sum(not why_unscorable(history) for history in resolved.unstored.histories)
        else:
            count = _scorable_histories(Corpus.objects.get(name=stamp.name))
        if not count:
            raise InputError(f"The corpus {quoted(stamp.name)} has no scorable history. See its checks.")
        return count

    def store_material(self, resolved: Resolved) -> None:
        if resolved.unstored and not Corpus.objects.filter(name=resolved.unstored.name).exists():
            managing.import_corpus(actor=None, content=resolved.unstored)

    def attach(self, run: Run, frozen: Frozen) -> None:
        protocol = frozen.protocol
        assert isinstance(protocol, RevisionProtocol)
        corpus = lock_corpus_row(Corpus.objects.get(name=protocol.corpus).pk)
        _require_as_frozen(corpus, frozen.material)
        slug = f"run-{run.uuid.hex[:12]}"
        design = StudyProtocol(
            slug, corpus.name, protocol.arms, overlap=protocol.repeats, word_cap=protocol.word_cap, gates=protocol.gates
        )
        run.study = Study.objects.create(
            slug=slug,
            owner=run.owner,
            read_by_model=True,
            corpus=corpus,
            version=corpus.current,
            protocol_json=jsontext.encode(design).decode(),
            seat_count=protocol.repeats,
        )

    def require_allowed(self, run: Run, person: User | None) -> None:
        access.require_corpus_usable(person, _study(run).corpus)

    def plan(self, run: Run) -> list[PlannedTrial]:
        """Lock the study, which builds its packets, and plan a trial for each of its slots."""
        study = _study(run)
        locking.build(study.pk, lambda: None)
        study.refresh_from_db()
        if study.locked_at is None:
            raise NotReadyError(f"The corpus cannot be used. {study.lock_error}")
        model_answers.seat_the_model(run, study)
        slots = Slot.objects.filter(seat__study=study).order_by("seat__number", "position")
        rows = slots.values_list("pk", "cell__history__name", "cell__packet__arm", "seat__number")
        numbers: dict[str, int] = {}
        return [
            PlannedTrial(history, numbers.setdefault(history, len(numbers)), arm, repeat, slot_id)
            for slot_id, history, arm, repeat in rows.iterator()
        ]

    def sample(self, run: Run, trial: RunTrial) -> Sample[Any, Any]:
        assert trial.slot is not None
        cell = trial.slot.cell
        return self.task.sample(sealed.load(cell.history), cell.packet.value)

    def keep(self, run: Run, trial: RunTrial, result: Result) -> None:
        # An error may yet be tried again, and a submission is for ever, so errors are submitted only at the end.
        if result.trace.error is None:
            model_answers.submit(run, trial, result)

    def wind_up(self, run: Run) -> None:
        model_answers.submit_errors(run)

    def close(self, run: Run) -> None:
        closing.close(actor=None, study=_study(run))

    def analyse(self, run: Run) -> None:
        if not Bundle.objects.filter(study=_study(run)).exists():
            analysis.analyse(_study(run).pk, lambda: None)

    def report(self, run: Run) -> StudyReport | None:
        state = results.analysis_of(_study(run))
        return None if state.stale else state.report

    def bundle(self, run: Run, person: User | None) -> bytes | None:
        return reports.bundle(actor=person, study=_study(run))

    def open_to(self, run: Run, person: User) -> None:
        """The results show packets and scores, so looking at them exposes."""
        showing.open_study(actor=person, study=_study(run), road=Exposure.Road.RESULTS)

    def tags(self, run: Run) -> dict[str, Tag]:
        study = _study(run)
        return {arm: study.tag(arm) for arm in study.protocol.arms}


def _study(run: Run) -> Study:
    assert run.study is not None
    return run.study


def _recipe(protocol: RunProtocol) -> str:
    return recipe(ARMS[name] for name in protocol.condition_names if name in ARMS)


def _require_as_frozen(corpus: Corpus, stamp: CorpusStamp) -> None:
    managing.require_in_use(corpus)
    if corpus.current.content_hash != stamp.content_hash:
        raise ConflictError(
            f"The stored corpus {quoted(corpus.name)} has other content. Rename the file's corpus, "
            "or store it first with `revbench importcorpus --replace`."
        )


def _scorable_histories(corpus: Corpus) -> int:
    """Those that the workers have yet to check count as scorable, provided that one of them is."""
    candidates = corpus.current.histories.exclude(scorable=False)
    if all(why_unscorable(sealed.load(row)) for row in candidates):
        return 0
    return candidates.count()
