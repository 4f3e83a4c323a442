"""The revision task's corpora. Each run gets a study, so that one audit and one bundle serve models and people."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from django.db.models import QuerySet
from msgspec.structs import replace

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.evaluation import scorable_histories
from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import BUILT_IN, USUAL, describe, is_built_in, require_fit
from trials.core.memory.companion import SUFFIX, CompanionArm
from trials.core.memory.effort import Effort
from trials.core.memory.prebuilt import PrebuiltArm
from trials.core.memory.turns import question_of, turns_of
from trials.core.reports.calls import Summary
from trials.core.reports.estimates import Results
from trials.core.reports.study.trials import with_causes
from trials.core.reports.table import SampleNote
from trials.core.runs.conditions import Condition
from trials.core.runs.frozen import Frozen
from trials.core.runs.ingestion_estimates import Workload
from trials.core.runs.outside_arm import OutsideArm
from trials.core.runs.prompts import Prompt
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.readiness import NotReadyError
from trials.core.runs.results import Result
from trials.core.studies.protocol import study_of_run
from trials.core.tasks.revision.checks.tally import recipe
from trials.core.tasks.revision.corpus import by_thread
from trials.core.tasks.revision.files.corpus import load_corpus
from trials.core.tasks.revision.protocol import RevisionProtocol
from trials.core.tasks.revision.solving.scorability import why_unscorable
from trials.core.tasks.revision.task import CorpusStamp, RevisionTask
from trials.core.tasks.task import Sample
from trials.errors import ConflictError
from trials.models import (
    Amendment,
    Bundle,
    Corpus,
    CorpusVersion,
    Exposure,
    History,
    Packet,
    PublicPart,
    Run,
    RunTrial,
    Slot,
    Study,
    User,
)
from trials.models.corpora import decode_packet
from trials.queries import arms, audit, corpora, planning, results, runs
from trials.services.corpora import managing
from trials.services.corpora.arms import make_arms, memories_behind
from trials.services.keys import sealed, showing
from trials.services.memories import history_packets, scopes
from trials.services.runs.plans import PlannedTrial
from trials.services.runs.stores import model_answers, revision_prompts
from trials.services.runs.stores.base import (
    Choice,
    Ended,
    Progress,
    Resolved,
    TaskStore,
    file_named,
    require_unchanged_arms,
    spread_over,
)
from trials.services.studies import amending, analysis, closing, locking, reports, sheets
from trials.services.transactions.row_locks import lock_corpus_row, lock_study_row


class RevisionStore(TaskStore):
    task: RevisionTask

    def choices(self, person: User) -> dict[str, Choice]:
        styles = corpora.usable_styles(person)
        return {
            "corpus": Choice({name: name for name in styles}, styles=styles),
            "arms": Choice({arm.name: describe(arm) for arm in arms.offered()}, ticked=USUAL["labelled"].arms),
        }

    def resolve(self, protocol: RevisionProtocol, person: User | None, folder: Path | None) -> Resolved:
        if path := file_named(protocol.corpus, folder):
            content = load_corpus(path)
            arms.require_known(protocol.arms, None, protocol.memories)
            for name in protocol.arms:
                require_fit(name, content.style)
            stamp = CorpusStamp(content.name, content.status, content.content_hash(), style=content.style)
            return Resolved(self.frozen_today(replace(protocol, corpus=content.name), stamp), content)
        corpus = planning.usable_corpus(person, protocol.corpus) if person else corpora.managed(None, protocol.corpus)
        version = corpus.current
        if person:  # Who can only say how a registered memory is called, and not what it shows.
            pointing = arms.showing_originals() & protocol.memories.keys()
            marked = {name: replace(protocol.memories[name], shows_originals=True) for name in pointing}
            protocol = replace(protocol, memories=protocol.memories | marked)
        arms.require_known(protocol.arms, version, protocol.memories)
        stamp = CorpusStamp(corpus.name, version.status, version.content_hash, style=version.style)
        return Resolved(self.frozen_today(replace(protocol, corpus=corpus.name), stamp))

    def frozen_today(self, protocol: RevisionProtocol, dataset: CorpusStamp) -> Frozen:
        methods = _arms_of(protocol)
        frozen = self.task.frozen(protocol, replace(dataset, recipe=_recipe(protocol)))
        return replace(frozen, memory_versions={arm.name: str(arm.version) for arm in methods})

    def longest_prompt(self, resolved: Resolved) -> Prompt:
        return revision_prompts.longest(resolved, _arms_of(resolved.frozen.protocol))

    def typical_prompts(self, resolved: Resolved, condition: Condition) -> list[Prompt]:
        (arm,) = make_arms([condition.name], resolved.frozen.protocol.outside_memories())
        return revision_prompts.typical(resolved, arm, condition.word_cap)

    def count_samples(self, resolved: Resolved) -> int:
        stamp = resolved.frozen.dataset
        if corpus := Corpus.objects.filter(name=stamp.name).first():
            _require_as_frozen(corpus, stamp)
        limit = resolved.frozen.protocol.limit
        if resolved.unstored:
            return len(scorable_histories(resolved.unstored, limit))
        count = _count_scorable(Corpus.objects.get(name=stamp.name).current, limit)
        if not count:
            raise InputError(f"The corpus {quoted(stamp.name)} has no scorable history. See its checks.")
        return count

    def store_dataset(self, resolved: Resolved) -> None:
        if resolved.unstored and not Corpus.objects.filter(name=resolved.unstored.name).exists():
            managing.import_corpus(actor=None, content=resolved.unstored)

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

    def require_allowed(self, run: Run, person: User | None) -> None:
        access.require_corpus_usable(person, _study(run).corpus)

    def memories(self, frozen: Frozen) -> list[OutsideArm]:
        return memories_behind(_arms_of(frozen.protocol))

    def workload(self, resolved: Resolved) -> Workload:
        limit = resolved.frozen.protocol.limit
        if resolved.unstored:
            spaces: list[Any] = list(by_thread(scorable_histories(resolved.unstored, limit)))
            publics = (on_one_thread[0].public for on_one_thread in spread_over(spaces))
        else:
            version = Corpus.objects.get(name=resolved.frozen.dataset.name).current
            spaces = history_packets.by_space(_hashes_to_read(version, limit))
            publics = (PublicPart.objects.get(pk=hashes[0]).value for hashes in spread_over(spaces))
        typical = ((turns_of(public), question_of(public)) for public in publics)
        return Workload(len(spaces), sum(map(len, spaces)), typical)

    def use_cached_packets(self, run: Run) -> int:
        if _study(run).locked_at is not None:
            return 0
        protocol = runs.frozen_of(run).protocol
        principals = {arm.principal if isinstance(arm, CompanionArm) else arm for arm in _arms_of(protocol)}
        place = _hashes_to_read(_study(run).version, protocol.limit), scopes.of_run(run), runs.caps(run)
        # A file's packets are as quick to read again as to copy.
        return sum(history_packets.use_the_cache(arm, *place) for arm in principals if not isinstance(arm, PrebuiltArm))

    def build_packets(self, run: Run, progress: Progress) -> None:
        study = _study(run)
        if study.locked_at is not None:
            return
        frozen = runs.frozen_of(run)
        methods = _arms_of(frozen.protocol)
        require_unchanged_arms(frozen, methods)
        hashes = _hashes_to_read(study.version, frozen.protocol.limit)
        place: dict[str, Any] = {"scope": scopes.of_run(run), "word_caps": runs.caps(run), "subject": str(run)}
        for memory in memories_behind(methods):
            progress.fund(memory)
            history_packets.build(memory, hashes, watch=progress, **place)

    def efforts(self, run: Run) -> dict[str, list[Effort]]:
        """Found by the frozen versions, since a memory may have left the bench."""
        frozen = runs.frozen_of(run)
        scope = scopes.of_run(run)
        read = Packet.objects.filter(public__in=_study(run).cells.values("history__public"), effort__isnull=False)
        efforts = {}
        for arm, version in frozen.memory_versions.items():
            for name in {arm, arm.removesuffix(SUFFIX)} if not is_built_in(arm) else ():
                rows = read.filter(
                    arm=name, arm_version=scope.stored_version(name, version), word_cap=frozen.protocol.cap
                )
                if found := list(rows.order_by("pk").values_list("effort", flat=True)):
                    efforts[name] = jsontext.convert(found, list[Effort])
        return efforts

    def plan(self, run: Run) -> list[PlannedTrial]:
        """Lock the study, which builds its packets, and plan a trial for each of its slots."""
        study = _study(run)
        locking.build(study.pk, lambda: None)
        study.refresh_from_db()
        if study.locked_at is None:
            raise NotReadyError(f"The trials cannot be planned. {study.lock_error}")
        model_answers.seat_the_model(run, study)
        slots = Slot.objects.filter(seat__study=study).order_by("seat__number", "position")
        rows = slots.values_list("pk", "cell__history__name", "cell__packet__arm", "seat__number")
        numbers: dict[str, int] = {}
        return [
            PlannedTrial(history, numbers.setdefault(history, len(numbers)), arm, repeat, slot_id)
            for slot_id, history, arm, repeat in rows.iterator()
        ]

    def samples(self, run: Run, trials: Sequence[RunTrial]) -> list[Sample[Any, Any]]:
        slots = Slot.objects.filter(pk__in=[trial.slot_id for trial in trials])
        columns = "cell__history", "cell__packet__json"
        cells = {pk: (history, packet) for pk, history, packet in slots.values_list("pk", *columns)}
        histories = sealed.load_outlines({history for history, _ in cells.values()})
        in_order = (cells[trial.slot_id or 0] for trial in trials)
        return [self.task.sample(histories[history], decode_packet(packet)) for history, packet in in_order]

    def keep(self, run: Run, batch: Sequence[Ended]) -> None:
        # An error may yet be tried again, and a submission is for ever, so errors are submitted only at the end.
        without_errors = [ended for ended in batch if ended.result.trace.error is None]
        if without_errors and _study(run).closed_at is None:
            model_answers.submit(run, without_errors)

    def preload_report_modules(self) -> None:
        import_module("trials.core.reports.study.computing")
        import_module("celery.app.amqp")  # Closing the study sends a job.

    def wind_up(self, run: Run, summary: Summary) -> None:
        model_answers.replace_errors(run)

    def close(self, run: Run) -> None:
        study = lock_study_row(_study(run))
        if study.closed_at is None:
            model_answers.submit_errors(run, partial(self.samples, run))
            closing.close(actor=None, study=study)
        else:
            amending.append(
                None, study, Amendment.Kind.RETRY, runs.amendments(run)[-1].text[: amending.MAX_REASON_CHARS]
            )

    def analyse(self, run: Run) -> None:
        if not Bundle.objects.filter(study=_study(run)).exists():
            analysis.analyse(_study(run).pk, lambda: None)

    def forget_analysis(self, run: Run) -> None:
        analysis.request(study=lock_study_row(_study(run)))

    def results(self, run: Run) -> Results | None:
        state = results.analysis_of(_study(run))
        return None if state.stale else state.results

    def bundle(self, run: Run, person: User | None) -> list[bytes] | None:
        content = reports.bundle(actor=person, study=_study(run))
        return [content] if content else None

    def sample_notes(self, run: Run) -> dict[str, SampleNote]:
        return sheets.history_notes(_study(run))

    def amended(self, run: Run) -> Callable[[Result], Result | None]:
        study = _study(run)
        excluded = set(History.objects.filter(pk__in=results.excluded_ids(study)).values_list("name", flat=True))
        corrected = model_answers.corrected_scores(study)
        rewritten = (study.manifest or {}).get("rewritten_arms", ())
        with_its_causes = self.shown_scores(run)

        def amend(result: Result) -> Result | None:
            score = corrected.get((result.sample, result.condition, result.repeat), result.score)
            score = with_its_causes(replace(result, score=score))
            if result.condition in rewritten:  # It has this only for its empty packets, which would pass for the whole.
                score = score | {"support_in_packet": None}
            return None if result.sample in excluded else replace(result, score=score)

        return amend

    def open_to(self, run: Run, person: User) -> None:
        """The results show packets and scores, so looking at them exposes."""
        showing.open_study(actor=person, study=_study(run), source=Exposure.Source.RESULTS)

    def shown_scores(self, run: Run) -> Callable[[Result], Any]:
        causes = audit.attributed_causes(_study(run))

        def score_of(result: Result) -> Any:
            reader = model_answers.pseudonym(result.repeat)
            return with_causes(result.score, causes.get((result.sample, result.condition, reader), {}))

        return score_of


def _study(run: Run) -> Study:
    assert run.study is not None
    return run.study


def _recipe(protocol: RunProtocol) -> str:
    return recipe(BUILT_IN[name] for name in protocol.condition_names if name in BUILT_IN)


def _arms_of(protocol: RunProtocol) -> list[Arm]:
    return make_arms(protocol.condition_names, protocol.outside_memories())


def _require_as_frozen(corpus: Corpus, stamp: CorpusStamp) -> None:
    managing.require_in_use(corpus)
    if corpus.current.content_hash != stamp.content_hash:
        raise ConflictError(
            f"The stored corpus {quoted(corpus.name)} has other content. Rename the file's corpus, "
            "or store it first with `revbench importcorpus --replace`."
        )


def _to_read(version: CorpusVersion, limit: int | None) -> QuerySet[History]:
    candidates = version.histories.exclude(scorable=False)
    return candidates if limit is None else candidates.filter(family__in=corpora.families(version, limit))


def _hashes_to_read(version: CorpusVersion | None, limit: int | None) -> list[str]:
    assert version is not None
    return list(_to_read(version, limit).values_list("public", flat=True))


def _count_scorable(version: CorpusVersion, limit: int | None) -> int:
    """Those that the workers have yet to check count as scorable, provided that one of them is."""
    candidates = _to_read(version, limit)
    if all(why_unscorable(sealed.load(row)) for row in candidates):
        return 0
    return candidates.count()
