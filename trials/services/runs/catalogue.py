"""Stores endpoints and recall suites, and lists the choices on the page that starts a run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from django.db import IntegrityError, transaction
from django.utils import timezone

from trials import access
from trials.adapters.memories import dense
from trials.core.errors import Fault, InputError, quoted
from trials.core.formats import jsontext
from trials.core.formats.tables import counted
from trials.core.memory.arm import companion_name
from trials.core.memory.built_in import USUAL, check_new_name, describe, tag
from trials.core.runs.memory_kinds import MEMORY_KINDS, MemorySettings
from trials.core.runs.settings import address_faults
from trials.core.tasks.recall.conversations.assembly import Spool
from trials.core.tasks.recall.conversations.suite import ConversationSuite
from trials.core.tasks.recall.conversations.task import BUILT_IN_ARMS, DEFAULT_WORD_CAP, ConversationTask
from trials.core.tasks.recall.protocol import BUILTIN_SUITE, MODES
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.task import RecallTask
from trials.core.tasks.revision.task import RevisionTask
from trials.errors import ConflictError
from trials.models import Endpoint, RecallSuite, Role, Transcript, User, log
from trials.services.corpora import checks, corpus_queries
from trials.services.memories import arm_queries
from trials.services.memories.packets import arm_of
from trials.services.runs import run_queries
from trials.services.transactions.locks import batches, lock_shared_content, require_unchanged, write_in_batches


@transaction.atomic
def save_endpoint(
    *, actor: User | None, endpoint: Endpoint | None = None, opened_hash: str = "", **fields: Any
) -> Endpoint:
    """Validate and save a new endpoint, or changes to `endpoint`. `opened_hash` guards against a stale form."""
    access.require_role(actor, Role.ADMIN)
    if endpoint is not None:
        stored = Endpoint.objects.select_for_update().get(pk=endpoint.pk)
        require_unchanged("The endpoint", opened_hash=opened_hash, present_hash=stored.settings_hash)
    saved = Endpoint(pk=endpoint.pk if endpoint else None, **fields)
    faults = list(address_faults(saved.base_url or None, saved.api_key_env or None))
    is_memory = saved.kind in MEMORY_KINDS
    if not saved.base_url and saved.kind == "chat":
        faults.append(Fault("base_url", "it is missing."))
    if not saved.model and saved.kind == "chat":
        faults.append(Fault("model", "a chat endpoint needs the model's name."))
    if is_memory:
        check_new_name(saved.name)
        is_same_arm = endpoint is not None and stored.in_use and (stored.name, stored.kind) == (saved.name, saved.kind)
        if not is_same_arm and (endpoint is None or saved.in_use):
            arm_queries.require_free_name(saved.name, saved)
        faults = faults or _memory_faults(saved)
    else:
        faults += _price_faults(saved)
    if faults:
        raise InputError("The endpoint was not saved.", faults)
    try:
        saved.save()
    except IntegrityError:
        raise ConflictError(f"There is already an endpoint named {quoted(saved.name)}.") from None
    log.record(actor=actor, action="endpoint saved", subject=saved, detail=saved.base_url)
    if endpoint is not None and saved.in_use and stored.settings_hash != saved.settings_hash:
        checks.rerun_with_arm(saved.name)
    return saved


def _price_faults(endpoint: Endpoint) -> list[Fault]:
    if not isinstance(endpoint.options, dict) or endpoint.options.keys() - {"price"}:
        example = '{"price": {"input": 0.15, "output": 0.6}}'
        return [Fault("options", f"only a memory has any but a price, such as {example}.")]
    try:
        _ = endpoint.price
    except InputError as error:
        return [error.summary]
    return []


def _memory_faults(endpoint: Endpoint) -> list[Fault]:
    if not isinstance(endpoint.options, dict):
        return [Fault("options", 'give an object, such as {"concurrency": 4}.')]
    if own := [key for key in ("kind", "endpoint", "base_url", "api_key_env", "model") if key in endpoint.options]:
        return [Fault("options", f"{own[0]} has a field of its own.")]
    try:
        arm_of(endpoint)
    except InputError as error:
        return error.faults or [error.summary]
    return []


def register_memory(*, name: str, memory: MemorySettings) -> None:
    """Save an endpoint for a memory that a protocol describes."""
    stated = {key: value for key, value in msgspec.to_builtins(memory).items() if value is not None}
    own = {key: stated.pop(key, "") for key in ("kind", "base_url", "api_key_env", "model")}
    save_endpoint(actor=None, name=name, options=stated, **own)


def refresh_arm(*, name: str, base_url: str, api_key_env: str) -> None:
    """Give a server's arm a new version, so that no stored packet is reused. An empty argument keeps its value."""
    server = arm_queries.registered().filter(name=name).first()
    if server is None:
        raise InputError(f"No server is registered as the arm {quoted(name)}.")
    stamp = f"refreshed {timezone.now().isoformat()}"
    has_a_model = server.kind == "compaction"
    save_endpoint(
        actor=None,
        endpoint=server,
        name=name,
        kind=server.kind,
        base_url=base_url or server.base_url,
        api_key_env=api_key_env or server.api_key_env,
        model=server.model if has_a_model else stamp,
        options=server.options | ({"version": stamp} if has_a_model else {}),
    )


def store_suite(
    *,
    actor: User | None,
    suite: Suite | ConversationSuite,
    spool: Spool | None = None,
    notices: Sequence[str] = (),
    replace: bool = False,
) -> RecallSuite:
    """Store a recall suite. A suite of conversations comes with the `spool` that holds their turns."""
    access.require_role(actor, Role.AUTHOR)
    content = {
        "json": jsontext.encode(suite).decode(),
        "case_count": len(suite.cases),
        "conversation_count": len(suite.conversations) if isinstance(suite, ConversationSuite) else None,
        "notices": list(notices),
    }
    if spool is not None:
        _require_free(suite.name, replace)
        store_transcripts(spool)
    with transaction.atomic():
        _require_free(suite.name, replace)
        require_transcripts(suite)
        row, _ = RecallSuite.objects.update_or_create(name=suite.name, defaults=content)
        log.record(actor=actor, action="suite stored", subject=row, detail=counted(row.case_count, "case"))
    return row


@transaction.atomic
def set_suite_retired(*, actor: User, row: RecallSuite, retired: bool) -> None:
    """Retire or restore a suite. A retired suite takes no new runs, and each earlier run has its own copy."""
    access.require_role(actor, Role.AUTHOR)
    RecallSuite.objects.filter(pk=row.pk).update(retired_at=timezone.now() if retired else None)
    log.record(actor=actor, action="suite retired" if retired else "suite restored", subject=row)


def _require_free(name: str, replace: bool) -> None:
    if name == BUILTIN_SUITE or (not replace and RecallSuite.objects.filter(name=name).exists()):
        raise ConflictError(f"There is already a suite named {quoted(name)}. Rename this one, or replace that one.")


def store_transcripts(spool: Spool) -> None:
    """Store the transcripts that are missing, so a retry after a crash continues where it stopped.

    A transcript is not visible until a suite or a run names it.
    """
    missing = (name for name in spool.hashes if not Transcript.objects.filter(pk=name).exists())
    rows = (Transcript(hash=name, packed=spool.packed(name)) for name in missing)
    write_in_batches(rows, lambda batch: Transcript.objects.bulk_create(batch, ignore_conflicts=True), size=4)


def transcripts_of(dataset: object) -> set[str]:
    return {one.hash for one in dataset.conversations} if isinstance(dataset, ConversationSuite) else set()


def require_transcripts(dataset: object) -> None:
    """Call this in the transaction that stores a suite or a run, since until then its transcripts seem unused."""
    lock_shared_content()
    for hashes in batches(transcripts_of(dataset), 500):
        if Transcript.objects.filter(pk__in=hashes).count() < len(hashes):
            raise ConflictError("`revbench prune` has just removed some of the suite's conversations. Try again.")


class Choice(NamedTuple):
    """What the page that starts a run offers for one key of a protocol."""

    titles: dict[str, str]
    # The options that are ticked at first. None unless several can be picked.
    ticked: Sequence[str] | None = None
    # Each corpus's style, on which the arms depend. Only a choice of corpus has these.
    styles: Mapping[str, str] = {}


def choices(task: str, person: User) -> dict[str, Choice]:
    """Return the options for a task on the page that starts a run, by protocol key."""
    if task == RevisionTask.name:
        styles = corpus_queries.usable_styles(person)
        return {
            "corpus": Choice({name: name for name in styles}, styles=styles),
            "arms": Choice({arm.name: describe(arm) for arm in arm_queries.offered()}, ticked=USUAL["labelled"].arms),
        }
    in_use = run_queries.suite_names()
    if task == RecallTask.name:
        return {
            "suite": Choice({name: name for name in in_use}),
            "modes": Choice({mode: mode for mode in MODES}, ticked=MODES),
        }
    if task == ConversationTask.name:
        names = [name for name in BUILT_IN_ARMS if name != dense.Dense.name or dense.installed()]
        names += [name for memory in arm_queries.outside_memories() for name in (memory, companion_name(memory))]
        return {
            "suite": Choice({name: name for name in run_queries.conversation_suites() if name in in_use}),
            "arms": Choice({name: describe(tag(name)) for name in names}, ticked=["bm25", "no_memory"]),
        }
    return {}


def suggested_word_cap(task: str) -> int:
    return DEFAULT_WORD_CAP if task == ConversationTask.name else USUAL["labelled"].word_cap
