"""Stores a run with its protocol, before any call is made. Its trials are planned later, outside the request."""

from collections.abc import Callable
from typing import Any
from uuid import UUID, uuid4

from django.db import transaction

from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.runs.frozen import CorpusStamp, Frozen, product, published
from trials.core.studies.protocol import StudyProtocol
from trials.core.studies.schedule.design import MAX_TRIALS
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.solving.scorability import why_unscorable
from trials.errors import ConflictError
from trials.models import Corpus, FrozenRun, Run, Study, User
from trials.queries import runs
from trials.services.corpora import managing
from trials.services.keys import sealed
from trials.services.operations import log
from trials.services.transactions.row_locks import lock_corpus

_EARLIER_RUNS_LISTED = 20


def freeze(
    *,
    owner: User | None,
    frozen: Frozen,
    run_id: UUID | None = None,
    content: core.Corpus | None = None,
    begin: Callable[[Run], None] = lambda run: None,
) -> Run:
    """A command gives `run_id`, and drives the run itself. `content` is a corpus to import if it is not stored.

    `begin` is called inside the transaction that stores the run.
    """
    # As it will be read back, where a default of 0 is 0.0, so that its hash can be checked.
    frozen = jsontext.decode(jsontext.encode(frozen), Frozen)
    stored = jsontext.encode(frozen)
    protocol, stamp = frozen.protocol, product()
    run = Run(
        uuid=run_id or uuid4(),
        owner=owner,
        by_command=run_id is not None,
        task=protocol.task,
        material=frozen.material,
        model_name=protocol.worker.model or "",
        frozen_hash=jsontext.digest(published(stored)),
        product=stamp,
    )
    run.planned = _count_trials(frozen, content)
    earlier = _earlier_runs(run, frozen)
    if content is not None and not Corpus.objects.filter(name=content.name).exists():
        managing.import_corpus(actor=None, content=content)
    with transaction.atomic():
        if frozen.corpus is not None:
            run.study = _study(run, frozen)
        run.save()
        FrozenRun.objects.create(run=run, json=stored.decode(), earlier_runs=earlier)
        log.record(actor=owner, action="run frozen", subject=run, detail=run.frozen_hash)
        begin(run)
    return run


def _count_trials(frozen: Frozen, content: core.Corpus | None) -> int:
    if frozen.suite is not None:
        rows = len(frozen.suite.cases)
    elif content is not None:
        rows = sum(not why_unscorable(history) for history in content.histories)
    else:
        rows = _scorable_histories(Corpus.objects.get(name=frozen.material))
    if not rows:
        raise InputError(f"The corpus {quoted(frozen.material)} has no scorable history. See its checks.")
    trials = rows * len(frozen.protocol.columns) * frozen.protocol.repeats
    if trials > MAX_TRIALS:
        raise InputError(f"That makes {trials:,} trials. The limit is {MAX_TRIALS:,}.")
    return trials


def _scorable_histories(corpus: Corpus) -> int:
    """Those that the workers have yet to check count as scorable, provided that one of them is."""
    candidates = corpus.current.histories.exclude(scorable=False)
    if all(why_unscorable(sealed.load(row)) for row in candidates):
        return 0
    return candidates.count()


def _earlier_runs(run: Run, frozen: Frozen) -> list[dict[str, Any]]:
    """The same person's runs on the same suite or corpus, so that tuning after a result shows."""
    same = Run.objects.filter(task=run.task, material=run.material, owner=run.owner).order_by("-pk")
    return [
        {
            "id": str(earlier.uuid),
            "created_at": earlier.created_at.isoformat(timespec="seconds"),
            "status": str(earlier.status),
            # Older ones are still listed, so that their number shows.
            "differences": runs.frozen_of(earlier).differences(frozen) if index < _EARLIER_RUNS_LISTED else None,
        }
        for index, earlier in enumerate(same)
    ]


def check_corpus(frozen: Frozen) -> None:
    """Raises now what freezing would raise about a stored corpus."""
    if frozen.corpus and (corpus := Corpus.objects.filter(name=frozen.corpus.name).first()):
        _require_as_frozen(corpus, frozen.corpus)


def _require_as_frozen(corpus: Corpus, stamp: CorpusStamp) -> None:
    managing.require_in_use(corpus)
    if corpus.current.content_hash != stamp.content_hash:
        raise ConflictError(
            f"The stored corpus {quoted(corpus.name)} has other content. Rename the file's corpus, "
            "or store it first with `revbench importcorpus --replace`."
        )


def _study(run: Run, frozen: Frozen) -> Study:
    assert frozen.corpus is not None
    protocol, name = frozen.protocol, frozen.corpus.name
    corpus = lock_corpus(Corpus.objects.get(name=name).pk)
    _require_as_frozen(corpus, frozen.corpus)
    slug = f"run-{run.uuid.hex[:12]}"
    design = StudyProtocol(
        slug, name, protocol.arms, overlap=protocol.repeats, word_cap=protocol.word_cap, gates=protocol.gates
    )
    return Study.objects.create(
        slug=slug,
        owner=run.owner,
        read_by_model=True,
        corpus=corpus,
        version=corpus.current,
        protocol_json=jsontext.encode(design).decode(),
        seat_count=protocol.repeats,
    )
