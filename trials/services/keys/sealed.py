"""Loads and stores histories with their sealed parts. No other module touches the sealed table.

This is for the scorer and the workers. Anything shown to a person goes through `showing`, which records the exposure.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from django.db import connection
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.history import Thread, ThreadHistory, decode_public, public_hash, stamped
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.corpus import Sealed
from trials.core.tasks.revision.scorer import outline_of
from trials.models import Amendment, CorpusVersion, History, PublicPart, StoredThread, Study
from trials.models.corpora import thread_with_hash
from trials.models.keys import CorrectedPart, SealedPart
from trials.services.transactions.locks import batches, lock_shared_content

# Selects the sealed part within a larger query, in which the history has the alias `h`.
JSON_SUBQUERY = "(SELECT json FROM trials_sealedpart WHERE history_id = h.id)"

_BATCH = {"labelled": 100, "thread": 8}
_COPIED = "position, name, family, pair, kind, public_id, thread_name, level, content_hash, scorable, findings"
_COPY_HISTORIES = f"""
    INSERT INTO trials_history (version_id, {_COPIED})
    SELECT %s, {_COPIED} FROM trials_history WHERE version_id = %s AND position >= %s AND position < %s
    ORDER BY position
"""
_COPY_SEALED_PARTS = """
    INSERT INTO trials_sealedpart (history_id, json)
    SELECT new.id, part.json FROM trials_history new
        JOIN trials_history old ON old.name = new.name JOIN trials_sealedpart part ON part.history_id = old.id
    WHERE new.version_id = %s AND old.version_id = %s AND new.position >= %s AND new.position < %s
"""


class Encoded(NamedTuple):
    """A history that is ready to insert. Encoding is slower than inserting, so it can be done outside a transaction."""

    row: History
    sealed_json: str
    # Set only for the first history on each thread.
    thread: StoredThread | None


def load(row: History) -> core.History:
    return _from_text(row, SealedPart.objects.get(history=row).json)


def _from_text(row: History, text: str, thread_of: Callable[[str], Thread] = thread_with_hash) -> core.History:
    public = row.public.outline if row.public.thread_id else row.public.value
    if isinstance(public, ThreadHistory) and row.thread_name:
        public = replace(public, messages=thread_of(public.thread), thread=row.thread_name)
    labels = row.name, row.family, row.pair or None, row.kind or None
    return core.History(*labels, public, jsontext.decode(text, Sealed), row.level or "full")


def load_corrected(study: Study, row: History, score_version: int) -> core.History:
    """Load a study's history with the key corrections made up to `score_version`."""
    corrections = CorrectedPart.objects.filter(
        amendment__study=study, amendment__history=row, amendment__score_version__lte=score_version
    )
    corrected = corrections.order_by("amendment__score_version").last() if score_version > 1 else None
    return load(row) if corrected is None else _from_text(row, corrected.json)


def correction_of(amendment: Amendment) -> Sealed:
    return jsontext.decode(CorrectedPart.objects.get(amendment=amendment).json, Sealed)


def store_correction(amendment: Amendment, part: Sealed) -> None:
    CorrectedPart.objects.create(amendment=amendment, json=jsontext.encode(part).decode())


def load_many(history_ids: Sequence[int]) -> list[tuple[History, core.History]]:
    parts = SealedPart.objects.filter(history__in=history_ids).select_related("history__public")
    thread_of = cache(thread_with_hash)
    return [
        (part.history, _from_text(part.history, part.json, thread_of)) for part in parts.order_by("history__position")
    ]


def load_outlines(history_ids: Iterable[int]) -> dict[int, core.History]:
    """Load histories by id, with only the parts of their messages that a scorer reads. This is much faster."""
    columns = ("history", "history__name", "history__family", "history__pair", "history__kind", "history__level")
    rows = SealedPart.objects.filter(history__in=history_ids).values_list(
        *columns, "history__public__outline_json", "json"
    )
    return {
        pk: core.History(
            name,
            family,
            pair or None,
            kind or None,
            decode_public(outline),
            jsontext.decode(text, Sealed),
            level or "full",
        )
        for pk, name, family, pair, kind, level, outline, text in rows
    }


def target_actions(version: CorpusVersion) -> dict[str, str]:
    """Return the correct action for each history's target, by history name."""
    rows = SealedPart.objects.filter(history__version=version).values_list("history__name", "json")
    return {name: jsontext.decode(text, Sealed).target_key.action for name, text in rows.iterator()}


def load_version(version: CorpusVersion) -> Iterator[tuple[History, core.History]]:
    """Yield every history in order, loading in batches so that a large corpus is never all in memory."""
    for history_ids in batches(list(version.histories.values_list("pk", flat=True)), _BATCH[version.style]):
        yield from load_many(history_ids)


def encoded(version: CorpusVersion, histories: Iterable[core.History], first_position: int = 0) -> Iterator[Encoded]:
    threads_seen = set[str | None]()
    for position, history in enumerate(histories, first_position):
        row = _fill_row(History(version=version, position=position), history)
        thread = None if row.public.thread_id in threads_seen else _thread_row(history)
        threads_seen.add(row.public.thread_id)
        yield Encoded(row, jsontext.encode(history.sealed).decode(), thread)


def insert(histories: Sequence[Encoded]) -> None:
    _store_public_parts([one.row for one in histories], [one.thread for one in histories])
    History.objects.bulk_create([one.row for one in histories])
    SealedPart.objects.bulk_create(SealedPart(history=one.row, json=one.sealed_json) for one in histories)


def overwrite(row: History, history: core.History) -> None:
    _fill_row(row, history)
    lock_shared_content()
    is_stored = StoredThread.objects.filter(pk=row.public.thread_id).exists()
    _store_public_parts([row], [] if is_stored else [_thread_row(history)])
    row.save()
    SealedPart(history=row, json=jsontext.encode(history.sealed).decode()).save()


def _store_public_parts(rows: Iterable[History], threads: Iterable[StoredThread | None]) -> None:
    lock_shared_content()
    StoredThread.objects.bulk_create(filter(None, threads), ignore_conflicts=True)
    PublicPart.objects.bulk_create([row.public for row in rows], ignore_conflicts=True)


def _thread_row(history: core.History) -> StoredThread | None:
    messages = history.public.messages
    return StoredThread(messages.hash, jsontext.encode(messages).decode()) if isinstance(messages, Thread) else None


def _fill_row(row: History, history: core.History) -> History:
    row.name = history.id
    row.family = history.family
    row.pair = history.pair or ""
    row.kind = history.kind or ""
    public = stamped(history.public)
    row.public = PublicPart(
        hash=public_hash(public),
        json=jsontext.encode(public).decode(),
        outline_json=jsontext.encode(outline_of(public)).decode(),
        thread_id=public.thread if isinstance(public, ThreadHistory) else None,
    )
    row.thread_name = history.public.thread if isinstance(history.public, ThreadHistory) else None
    row.level = history.level if row.thread_name else None
    row.content_hash = history.content_hash()
    row.scorable = None
    row.findings = ""
    return row


def copy(source: CorpusVersion, destination: CorpusVersion, positions: range = range(2**31 - 1)) -> None:
    """Copy a version's histories, or those at some positions, inside the database."""
    with connection.cursor() as cursor:
        for statement in (_COPY_HISTORIES, _COPY_SEALED_PARTS):
            cursor.execute(statement, [destination.pk, source.pk, positions.start, positions.stop])
