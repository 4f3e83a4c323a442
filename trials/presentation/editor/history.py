"""Turns a history into forms, and the posted forms back into a history."""

import math
from typing import Any

from django.core.paginator import Paginator
from msgspec.structs import asdict

from trials.core.errors import InputError
from trials.core.memory.history import MAX_MESSAGES, Decision, Message, PublicHistory
from trials.core.tasks.revision.corpus import DecisionKey, History, Sealed
from trials.presentation.editor.fields import as_shown, show_ids
from trials.presentation.editor.forms import MainForm, MessageForm
from trials.presentation.editor.sealed import SealedEditor
from trials.presentation.editor.tables import RowForm, all_valid, kept_rows, table

MESSAGES_PER_PAGE = 200

_BLANK = History(
    id="",
    family="",
    pair=None,
    kind=None,
    public=PublicHistory("", 80, (Decision("", ""), Decision("", "")), ()),
    sealed=Sealed("", "", (), (), (), {"": DecisionKey("RETAIN", None, (), (), (), ())}),
)


class HistoryEditor:
    """A long history shows one page of its messages at a time. The others are kept as they are."""

    main_form: type[MainForm] = MainForm
    message_form: type[RowForm] = MessageForm

    def __init__(self, data: Any, original: History | None, page: str | int | None) -> None:
        self._original = history = original or _BLANK
        messages = history.public.messages
        self.page = Paginator(range(len(messages)), MESSAGES_PER_PAGE).get_page(page)
        self.main = self.main_form(data, initial=_main_row(history))
        self.sealed = SealedEditor(data, history)
        self.messages = table(self.message_form, data, "messages", [_message_row(p, messages[p]) for p in self.page])

    def is_valid(self) -> bool:
        return all_valid(self.main, self.sealed, self.messages)

    def history(self) -> History:
        """Build the history from valid forms. Raises `InputError`, naming rows, if it does not hold together."""
        main = self.main.cleaned_data
        decisions = self.sealed.decisions()
        question = unless_untouched(main["question"], self._original.public.question)
        public = self._public(question, main["cutoff"], decisions)
        sealed = self.sealed.sealed(decisions[main["target"]].id, main["policy"])
        labels = main["id"], main["family"], main["pair"] or None, main["kind"] or None
        return self.sealed.check(History(*labels, public, sealed))

    def _public(self, question: str, cutoff: Any, decisions: tuple[Decision, ...]) -> PublicHistory:
        return PublicHistory(question, cutoff, decisions, self._messages())

    def _message(self, row: dict[str, Any], text: str) -> Message:
        labels = {name: row[name] for name in ("type", "scope", "effective_at", "options", "premises")}
        return Message(id=row["id"] or None, option=row["option"] or None, text=text, **labels)

    def _messages(self) -> tuple[Message, ...]:
        stored = self._original.public.messages
        shown = self.page.object_list
        placed = [(p + 1.0, message, f"Message {p + 1}") for p, message in enumerate(stored) if p not in shown]
        for number, row in kept_rows(self.messages):
            before = stored[shown[number - 1]].text if number <= len(shown) else ""
            message = self._message(row, unless_untouched(row["text"], before))
            placed.append((math.inf if row["place"] is None else row["place"], message, f"Message row {number}"))
        if len(placed) > MAX_MESSAGES:
            raise InputError(f"A history may hold {MAX_MESSAGES:,} messages.")
        placed.sort(key=lambda item: item[0])
        self.sealed.places |= {f"public.messages[{index}]": item[2] for index, item in enumerate(placed)}
        return tuple(item[1] for item in placed)


def unless_untouched(posted: str, stored: str) -> str:
    """A browser alters line ends and odd characters, which must not count as an edit."""
    return stored if posted == as_shown(stored) else posted


def _main_row(history: History) -> dict[str, Any]:
    target = [decision.id for decision in history.public.decisions].index(history.sealed.target)
    public = {"question": history.public.question, "cutoff": history.public.cutoff}
    return (
        asdict(history)
        | public
        | {"policy": history.sealed.policy, "target": target, "opened_hash": history.content_hash()}
    )


def _message_row(position: int, message: Message) -> dict[str, Any]:
    lists = {name: show_ids(getattr(message, name)) for name in ("scope", "options", "premises")}
    return asdict(message) | lists | {"place": position + 1}
