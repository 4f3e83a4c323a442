"""A corpus's checks, which workers compute in batches, and the versioning steps that every content change shares."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec
from django.db import transaction
from django.utils import timezone

from trials import access
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import BUILT_IN, arms_for
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.memory.search import DEFAULT_SEARCH
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.checks.tally import Tally, summarise, tally_histories
from trials.core.tasks.revision.corpus import content_hash
from trials.core.tasks.revision.scorer import built_in_recipe
from trials.models import (
    Cell,
    CheckBatch,
    CheckReport,
    Corpus,
    CorpusVersion,
    History,
    Job,
    Role,
    Study,
    TrialSession,
    User,
)
from trials.services.corpora import corpus_queries
from trials.services.keys import sealed
from trials.services.memories import arm_queries, building, packets
from trials.services.operations import jobs
from trials.services.transactions.locks import lock_corpus_row, require_unchanged

CHECK_BATCH = "check_batch"
CHECK_IN_TURN = "check_in_turn"
SUM_UP = "sum_up_checks"
BATCH_SIZE = 32


@transaction.atomic
def rerun(*, actor: User | None, corpus: Corpus, more_arms: Iterable[str] | None = None, opened_hash: str = "") -> None:
    """Run the checks again on request. Every arm that is not built in is asked for its packets again."""
    access.require_role(actor, Role.AUTHOR)
    corpus = lock_corpus_row(corpus.pk)
    if more_arms is not None:
        require_unchanged("The list of arms to check", opened_hash=opened_hash, present_hash=corpus.more_arms_hash)
        corpus.more_arms = [name for name in dict.fromkeys(more_arms) if name not in BUILT_IN]
        arm_queries.require_known(corpus.more_arms)
    corpus.check_round = (corpus.check_round or 0) + 1
    corpus.save(update_fields=["more_arms", "check_round"])
    request(version=corpus.current)


def rerun_outdated() -> None:
    """Run again, at start-up, the checks that an upgrade has made stale.

    Packets and reports are keyed by each arm's `version` and by `SCORER_VERSION`. Raise those when results change.
    """
    for version in CorpusVersion.objects.filter(is_current=True, corpus__retired_at=None):
        if not version.reports.filter(
            content_hash=version.content_hash, recipe=built_in_recipe(version.style)
        ).exists():
            with transaction.atomic():
                request(version=lock_corpus_row(version.corpus_id).current)


def rerun_with_arm(name: str) -> None:
    """Run again the checks that include an arm, after that arm has changed."""
    for corpus in Corpus.objects.filter(retired_at=None):
        if name in corpus.more_arms:
            rerun(actor=None, corpus=corpus)


def request(*, version: CorpusVersion) -> None:
    """Start a new report, replacing any unfinished one. The caller holds the corpus's lock."""
    unfinished = CheckReport.objects.filter(version__corpus=version.corpus_id, result__isnull=True)
    Job.objects.filter(subject__in=[str(report) for report in unfinished]).delete()
    unfinished.delete()
    lacking = arm_queries.without_packets(version)
    report = CheckReport.objects.create(
        version=version,
        content_hash=version.content_hash,
        word_cap=DEFAULT_WORD_CAP,
        recipe=built_in_recipe(version.style),
        arms=[*arms_for(version.style), *(name for name in version.corpus.more_arms if name not in lacking)],
    )
    batches = [CheckBatch(report=report, history_ids=ids) for ids in _batched_ids(version)]
    CheckBatch.objects.bulk_create(batches, batch_size=500)
    if memories := set(report.arms).intersection(arm_queries.outside_memories()):
        steps = version.history_count + len(memories) * corpus_queries.space_count(version)
        jobs.enqueue(kind=CHECK_IN_TURN, subject=str(report), steps_by_target=[(report.pk, steps)], long=True)
    else:
        sizes = [(batch.pk, len(batch.history_ids)) for batch in batches]
        jobs.enqueue(kind=CHECK_BATCH, subject=str(report), steps_by_target=sizes)


def _batched_ids(version: CorpusVersion) -> Iterator[list[int]]:
    """Yield batches of history ids that never split a pair, or in a corpus of threads a family."""
    group, size = ("family", 1) if version.style == "thread" else ("pair", BATCH_SIZE)
    batch: list[int] = []
    previous = ""
    for pk, name in version.histories.order_by(group, "position").values_list("pk", group):
        if len(batch) >= size and (not name or name != previous):
            yield batch
            batch = []
        batch.append(pk)
        previous = name
    yield batch


def _arms_of(report: CheckReport) -> list[Arm]:
    return packets.make_arms(report.arms, search=DEFAULT_SEARCH[report.version.style])


def check_in_turn(report_id: int, step: Callable[[], None]) -> None:
    """Check all the batches in one job, so that a memory gets no more concurrent calls than its settings allow."""
    report = CheckReport.objects.filter(pk=report_id).select_related("version").first()
    if report is None:
        return
    hashes = list(report.version.histories.values_list("public", flat=True))
    subject = f"checks of corpus:{report.version.corpus_id}"
    scope = packets.scope_of_checks(report.version.corpus)
    for memory in packets.memories_behind(_arms_of(report)):
        building.build(
            memory,
            building.of_histories(hashes),
            scope=scope,
            word_caps=[report.word_cap],
            subject=subject,
            watch=building.in_steps(step),
        )
    for batch_id in list(CheckBatch.objects.filter(report=report_id).order_by("pk").values_list("pk", flat=True)):
        check_batch(batch_id, step)


def check_batch(batch_id: int, step: Callable[[], None]) -> None:
    pending = CheckBatch.objects.filter(pk=batch_id, tally__isnull=True)
    batch = pending.select_related("report__version").first()
    if batch is None:
        return
    report = batch.report
    scope = packets.scope_of_checks(report.version.corpus)
    loaded = sealed.load_many(batch.history_ids)
    rows = {row.name: row for row, _ in loaded}

    def stored_packets(methods: Sequence[Arm], histories: Sequence[core.History], cap: int) -> list[dict[Arm, Packet]]:
        own = [rows[history.id] for history in histories]
        stored = packets.packets_for(histories=own, arms=methods, word_cap=cap, scope=scope)
        return [{arm: stored[row.public_id, arm.name].value for arm in methods} for row in own]

    histories = [history for _, history in loaded]
    tally = tally_histories(histories, _arms_of(report), report.word_cap, stored_packets, step)
    with transaction.atomic():
        lock_corpus_row(report.version.corpus_id)
        # If the corpus was edited meanwhile, the batch has been deleted and its findings are out of date.
        if pending.update(tally=msgspec.to_builtins(tally)):
            _store_findings(rows, tally)
            if not report.batches.filter(tally__isnull=True).exists():
                jobs.enqueue(kind=SUM_UP, subject=str(report), steps_by_target=[(report.pk, 0)])


def _store_findings(rows: dict[str, History], tally: Tally) -> None:
    for name, row in rows.items():
        findings = [finding for finding in tally.findings if finding.history == name]
        row.scorable = all(finding.check != "key_matches_solver" for finding in findings)
        row.findings = "; ".join(finding.reason for finding in findings)
    History.objects.bulk_update(rows.values(), ["scorable", "findings"], batch_size=200)


def sum_up(report_id: int, step: Callable[[], None]) -> None:
    """Combine the batches into the report. This is a separate job, as the shortcut check is too slow under a lock."""
    pending = CheckReport.objects.filter(pk=report_id, result__isnull=True)
    report = pending.select_related("version").first()
    if report is None:
        return
    tallies = (msgspec.convert(tally, Tally) for tally in report.batches.values_list("tally", flat=True))
    result = summarise(tallies, report.arms, report.version.status, report.word_cap)
    with transaction.atomic():
        lock_corpus_row(report.version.corpus_id)
        if pending.update(result=msgspec.to_builtins(result), computed_at=timezone.now()):
            report.batches.all().delete()
            report.version.reports.exclude(pk=report.pk).delete()


# Steps that every change to a corpus's content shares. The caller holds the corpus's lock.


def editable_version(corpus: Corpus) -> CorpusVersion:
    """Return the version to edit: the current one, or a new copy of it if a trial or a study uses it."""
    current = corpus.current
    in_use = (
        TrialSession.objects.filter(history__version=current),
        Study.objects.filter(version=current),
        Cell.objects.filter(history__version=current),
    )
    if not any(rows.exists() for rows in in_use):
        return current
    successor = current.corpus.versions.create(
        number=close_version(current), status=current.status, style=current.style, origin_json=current.origin_json
    )
    sealed.copy(current, successor)
    return successor


def close_version(current: CorpusVersion) -> int:
    """Mark a version as no longer current, and return the number for its successor."""
    current.is_current = False
    current.save(update_fields=["is_current"])
    return current.number + 1


def version_changed(version: CorpusVersion) -> None:
    """Update a version's hash and size, and request new checks."""
    hashes = list(version.histories.values_list("content_hash", flat=True))
    version.content_hash = content_hash(version.status, hashes, version.origin)
    version.history_count = len(hashes)
    version.save()
    request(version=version)
