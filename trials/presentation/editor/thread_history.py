"""The editor of a history on a thread."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.memory.history import Decision, Message, PublicHistory, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.files.corpus import MAX_FORM_ENTRIES
from trials.core.tasks.revision.files.structure import thread_faults
from trials.presentation.editor.forms import FormEntryForm, PostForm, ThreadMainForm
from trials.presentation.editor.history import MESSAGES_PER_PAGE, HistoryEditor, unless_untouched
from trials.presentation.editor.tables import all_valid, kept_rows, table


def editor_for(data: Any, original: History | None, query: Mapping[str, Any]) -> HistoryEditor:
    """`query` may name a page of the messages, or the id of a message on it."""
    page = query.get("page")
    if original is None or not isinstance(original.public.messages, Thread):
        return HistoryEditor(data, original, page)
    sought = query.get("message", "").strip() if page is None else ""
    position = original.public.messages.positions.get(sought)
    editor = ThreadEditor(data, original, page if position is None else 1 + position // MESSAGES_PER_PAGE)
    editor.missing_id = sought if position is None else ""
    if position is not None and data is None:  # Which also scrolls to it.
        editor.messages.forms[position % MESSAGES_PER_PAGE].fields["text"].widget.attrs["autofocus"] = True
    return editor


class ThreadEditor(HistoryEditor):
    main_form = ThreadMainForm
    message_form = PostForm
    # What was sought among the messages, and is not there.
    missing_id = ""

    def __init__(self, data: Any, original: History, page: str | int | None) -> None:
        super().__init__(data, original, page)
        assert isinstance(original.public, ThreadHistory)
        self._stored = original.public
        self.thread_name = original.public.thread
        self.options = table(FormEntryForm, data, "options", _entry_rows(original.public.options))
        self.premises = table(FormEntryForm, data, "premises", _entry_rows(original.public.premises))

    def is_valid(self) -> bool:
        return all_valid(self.options, self.premises) & super().is_valid()

    def _public(self, question: str, cutoff: Any, decisions: tuple[Decision, ...]) -> PublicHistory:
        thread = Thread(self._messages())
        if not thread:
            raise InputError("A thread needs at least one message.")
        if faults := [
            f"{self.sealed.place(f'public.messages{path}')}: {cause}" for path, cause in thread_faults(thread)
        ]:
            raise InputError("Nothing was saved.", faults)
        return replace(
            self._stored,
            question=question,
            cutoff=cutoff,
            decisions=decisions,
            messages=thread,
            options=_entries(self.options, self._stored.options),
            premises=_entries(self.premises, self._stored.premises),
        )

    def _message(self, row: dict[str, Any], text: str) -> Message:
        return Message(id=row["id"], speaker=row["speaker"], date=row["date"], text=text)


def _entry_rows(entries: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"id": key, "name": name} for key, name in entries.items()]


def _entries(formset: Any, stored: Mapping[str, str]) -> dict[str, str]:
    entries: dict[str, str] = {}
    for _, row in kept_rows(formset):
        if row["id"] in entries:
            raise InputError(f"The answer form lists {quoted(row['id'])} twice.")
        entries[row["id"]] = unless_untouched(row["name"], stored.get(row["id"], ""))
    if len(entries) > MAX_FORM_ENTRIES:
        raise InputError(f"The answer form may list {MAX_FORM_ENTRIES} options, and as many premises.")
    return entries
