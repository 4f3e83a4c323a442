"""The store of the revision task. Each run gets a study, so that one audit and one bundle serve models and people."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from msgspec.structs import asdict, replace

from trials import core
from trials.core.errors import InputError, quoted
from trials.core.evaluation import scorable_histories
from trials.core.formats import jsontext
from trials.core.memory.arm import Arm, CompanionArm
from trials.core.memory.built_in import BUILT_IN, build_packet, require_fit
from trials.core.memory.history import PublicHistory, Style, public_hash
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Results
from trials.core.reports.table import SampleNote
from trials.core.runs.frozen import Frozen, Prompt
from trials.core.runs.packet_builder import Space, reading_of
from trials.core.runs.pipeline import NotReadyError
from trials.core.runs.protocol import TYPICAL_SAMPLES, Condition, RunProtocol
from trials.core.runs.trace import Result
from trials.core.studies.protocol import study_of_run
from trials.core.tasks.revision.corpus import by_thread
from trials.core.tasks.revision.files.corpus import load_corpus
from trials.core.tasks.revision.metrics import grade_of
from trials.core.tasks.revision.reference import reference_corpus
from trials.core.tasks.revision.solver import why_unscorable
from trials.core.tasks.revision.task import CorpusStamp, RevisionProtocol, RevisionTask
from trials.core.tasks.task import Sample
from trials.errors import ConflictError
from trials.models import (
    Amendment,
    Bundle,
    Corpus,
    CorpusVersion,
    History,
    Packet,
    Run,
    RunTrial,
    Slot,
    Study,
    User,
)
from trials.models.corpora import decode_packet
from trials.services.corpora import corpus_queries, managing
from trials.services.keys import sealed
from trials.services.memories import arm_queries, building
from trials.services.memories.building import Workload
from trials.services.memories.packets import make_arms
from trials.services.runs import run_queries
from trials.services.runs.stores import model_answers
from trials.services.runs.stores.base import Ended, PlannedTrial, Resolved, Store, file_named
from trials.services.studies import amending, analysis, closing, locking, reports, study_queries
from trials.services.transactions.locks import lock_corpus_row, lock_study_row

_TASK = RevisionTask()


class CorpusStore(Store):
    packet_table = Packet

    def resolve(self, protocol: RevisionProtocol, person: User | None, folder: Path | None) -> Resolved:
        path = file_named(protocol.corpus, folder)
        if path or protocol.corpus in corpus_queries.unstored_references():
            content = load_corpus(path) if path else reference_corpus(protocol.corpus)
            arm_queries.require_known(protocol.arms, None, protocol.memories)
            for name in protocol.arms:
                require_fit(name, content.style)
            stamp = CorpusStamp(content.name, content.status, content.content_hash(), style=content.style)
            frozen = _TASK.freeze(replace(protocol, corpus=content.name), stamp)
            return Resolved(frozen, content, partial(_import_if_new, content))
        if person:
            corpus = study_queries.usable_corpus(person, protocol.corpus)
        else:
            corpus = corpus_queries.managed(None, protocol.corpus)
        version = corpus.current
        arm_queries.require_known(protocol.arms, version, protocol.memories)
        stamp = CorpusStamp(corpus.name, version.status, version.content_hash, style=version.style)
        return Resolved(_TASK.freeze(replace(protocol, corpus=corpus.name), stamp))

    def arms(self, protocol: RunProtocol) -> list[Arm]:
        assert isinstance(protocol, RevisionProtocol)
        return make_arms(protocol.condition_names, protocol.outside_memories(), protocol.search or "once")

    def example_prompts(self, resolved: Resolved, condition: Condition, *, longest: bool = False) -> list[Prompt]:
        (arm,) = make_arms([condition.name], resolved.frozen.protocol.outside_memories())
        method = _built_in_stand_in(arm, resolved.frozen.dataset.style)
        shown = ((public, build_packet(method, public, condition.word_cap)) for public in _public_parts(resolved))
        if longest:
            return [_TASK.prompt(*max(shown, key=lambda one: one[1].words + len(one[0].question.split())))]
        return [_TASK.prompt(*one) for one in islice(shown, TYPICAL_SAMPLES)]

    def count_samples(self, resolved: Resolved) -> int:
        stamp = resolved.frozen.dataset
        if corpus := Corpus.objects.filter(name=stamp.name).first():
            _require_as_frozen(corpus, stamp)
        limit = resolved.frozen.protocol.limit
        if resolved.unstored:
            return len(scorable_histories(resolved.unstored, limit))
        # A history that the workers have yet to check counts as scorable, provided that at least one really is.
        candidates = _histories_to_read(_current_version(resolved), limit)
        if all(why_unscorable(sealed.load(row)) for row in candidates):
            raise InputError(f"The corpus {quoted(stamp.name)} has no scorable history. See its checks.")
        return candidates.count()

    def attach(self, run: Run, frozen: Frozen) -> None:
        protocol = frozen.protocol
        assert isinstance(protocol, RevisionProtocol)
        corpus = lock_corpus_row(Corpus.objects.get(name=protocol.corpus).pk)
        _require_as_frozen(corpus, frozen.dataset)
        slug = run.short_name
        run.study = Study.objects.create(
            slug=slug,
            owner=run.owner,
            read_by_model=True,
            corpus=corpus,
            version=corpus.current,
            protocol_json=jsontext.encode(study_of_run(protocol, slug)).decode(),
            seat_count=protocol.repeats,
        )

    def workload(self, resolved: Resolved, run: Run | None = None) -> Workload:
        limit = resolved.frozen.protocol.limit
        if resolved.unstored:
            histories = scorable_histories(resolved.unstored, limit)
            threads = ([history.public for history in thread] for thread in by_thread(histories))
            return Workload(Packet, [Space(list(map(public_hash, own)), partial(reading_of, own)) for own in threads])
        version = _study(run).version if run else _current_version(resolved)
        assert version is not None
        return building.of_histories(list(_histories_to_read(version, limit).values_list("public", flat=True)))

    def plan(self, run: Run) -> list[PlannedTrial]:
        """Lock the study, which builds its packets, and plan a trial for each of its slots."""
        study = _study(run)
        locking.lock_now(study.pk, lambda: None)
        study.refresh_from_db()
        if study.locked_at is None:
            raise NotReadyError(f"The trials cannot be planned. {study.lock_error}")
        model_answers.seat_model(run, study)
        slots = Slot.objects.filter(seat__study=study).order_by("seat__number", "position")
        rows = slots.values_list("pk", "cell__history__name", "cell__packet__arm", "seat__number")
        numbers: dict[str, int] = {}
        return [
            PlannedTrial(history, numbers.setdefault(history, len(numbers)), arm, repeat, slot_id)
            for slot_id, history, arm, repeat in rows.iterator()
        ]

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        slots = Slot.objects.filter(pk__in=[trial.slot_id for trial in trials])
        rows = slots.values_list("pk", "cell__history", "cell__packet__body__packed")
        cells = {pk: (history, packet) for pk, history, packet in rows}
        histories = sealed.load_outlines({history for history, _ in cells.values()})
        in_order = (cells[trial.slot_id or 0] for trial in trials)
        shown = ((histories[history], decode_packet(packet)) for history, packet in in_order)
        return [Sample(one.id, one.family, one.public, one, packet=packet) for one, packet in shown]

    def packet_keys(self, run: Run, trials: Sequence[RunTrial]) -> list[str]:
        slots = Slot.objects.filter(pk__in=[trial.slot_id for trial in trials])
        keys = dict(slots.values_list("pk", "cell__history__public"))
        return [keys[trial.slot_id or 0] for trial in trials]

    def record(self, run: Run, batch: Sequence[Ended]) -> None:
        super().record(run, batch)
        # An error may still be retried, and a submission is permanent, so errors are submitted only in `close`.
        without_errors = [ended for ended in batch if ended.result.trace.error is None]
        if without_errors and _study(run).closed_at is None:
            model_answers.submit(run, without_errors)

    def wind_up(self, run: Run, summary: Summary) -> None:
        model_answers.replace_errors(run)

    def close(self, run: Run) -> None:
        study = lock_study_row(_study(run))
        if study.closed_at is None:
            model_answers.submit_errors(run, partial(self.samples, run))
            closing.close(actor=None, study=study)
        else:
            reason = run_queries.amendments(run)[-1].text[: amending.MAX_REASON_CHARS]
            amending.append(None, study, Amendment.Kind.RETRY, reason)

    def analyse(self, run: Run) -> None:
        if not Bundle.objects.filter(study=_study(run)).exists():
            analysis.analyse(_study(run).pk, lambda: None)

    def forget_analysis(self, run: Run) -> None:
        analysis.request(study=lock_study_row(_study(run)))

    def results(self, runs: Sequence[Run]) -> Iterator[Results | None]:
        return (None if state.stale else state.results for state in study_queries.analyses_of(list(map(_study, runs))))

    def bundle(self, run: Run, person: User | None) -> Iterator[bytes] | None:
        return reports.bundle(actor=person, study=_study(run), include_private=True)  # `RunFiles` has asked.

    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        return reports.history_notes(_study(run))

    def amended(self, run: Run) -> Callable[[Result], Result | None]:
        study = _study(run)
        excluded = set(History.objects.filter(pk__in=study_queries.excluded_ids(study)).values_list("name", flat=True))
        corrected = model_answers.corrected_scores(study)
        # The lock cannot know whether a searching model will be shown a memory's own words.
        searched = run_queries.results(run, condition__in=list(run_queries.frozen_of(run).agents))
        unread = {one.condition for one in searched if one.score["support_in_packet"] is None}
        rewritten = {*study.rewritten_arms, *unread}
        with_causes = model_answers.scores_with_causes(run)

        def amend(result: Result) -> Result | None:
            score = corrected.get((result.sample, result.condition, result.repeat), result.score)
            score = with_causes(replace(result, score=score))
            # A rewriting arm has this metric only for its empty packets, whose rate would be taken for the arm's.
            if result.condition in rewritten:
                score = score | {"support_in_packet": None}
            # The grade is made from the score alone, as the study's is, so that a metric agrees in both tables.
            return None if result.sample in excluded else replace(result, **asdict(grade_of(score)))

        return amend


def _study(run: Run) -> Study:
    assert run.study is not None
    return run.study


def _current_version(resolved: Resolved) -> CorpusVersion:
    return Corpus.objects.get(name=resolved.frozen.dataset.name).current


def _import_if_new(content: core.Corpus) -> None:
    if not Corpus.objects.filter(name=content.name).exists():
        managing.import_corpus(actor=None, content=content)


def _public_parts(resolved: Resolved) -> Iterator[PublicHistory]:
    if resolved.unstored:
        return (history.public for history in resolved.unstored.histories)
    rows = _current_version(resolved).histories.select_related("public")
    return (row.public.value for row in rows.iterator(100))


def _built_in_stand_in(arm: Arm, style: Style) -> str:
    """Return the built-in arm that stands in for `arm` in a dry run. An outside arm is assumed to fill its cap.

    A companion is uncapped, so the caller passes the number of words that it is expected to show as the cap.
    """
    # Ranking every thread would take minutes, and on threads every arm but `no_memory` fills its cap.
    if arm.name in BUILT_IN and (style == "labelled" or arm.name == "no_memory"):
        return arm.name
    return "recent" if arm.capped or isinstance(arm, CompanionArm) else "full_history"


def _require_as_frozen(corpus: Corpus, stamp: CorpusStamp) -> None:
    managing.require_in_use(corpus)
    if corpus.current.content_hash != stamp.content_hash:
        raise ConflictError(
            f"The stored corpus {quoted(corpus.name)} has other content. Rename the file's corpus, "
            "or store it first with `revbench importcorpus --replace`."
        )


def _histories_to_read(version: CorpusVersion, limit: int | None) -> QuerySet[History]:
    candidates = version.histories.exclude(scorable=False)
    return candidates if limit is None else candidates.filter(family__in=corpus_queries.families(version, limit))
