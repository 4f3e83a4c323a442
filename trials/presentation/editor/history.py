"""Convert a history, labelled or on a thread, to forms, and the posted forms back to a history."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from django.core.paginator import Paginator
from msgspec.structs import asdict, replace

from trials.core.errors import Fault, InputError, quoted
from trials.core.memory.history import MAX_MESSAGES, Decision, Message, PublicHistory, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import Condition, DecisionKey, Fact, History, Label, Rule, Sealed, Withdrawal
from trials.core.tasks.revision.files.corpus import MAX_FORM_ENTRIES, in_thread_order
from trials.core.tasks.revision.files.structure import structure_faults, thread_faults
from trials.presentation.editor.forms import (
    ConditionForm,
    FactForm,
    FormEntryForm,
    KeyForm,
    LabelForm,
    MainForm,
    MessageForm,
    PostForm,
    RowForm,
    ThreadMainForm,
    WithdrawalForm,
    all_valid,
    as_shown,
    kept_rows,
    show_ids,
    show_value,
    table,
)
from trials.presentation.plain_words import spelled_path

_MESSAGES_PER_PAGE = 50
# A history with more labels than this shows only those of its page's messages and those that its key needs.
_MOST_LABELS = 30

_BLANK = History(
    id="",
    family="",
    pair=None,
    kind=None,
    public=PublicHistory("", 80, (Decision("", ""), Decision("", "")), ()),
    sealed=Sealed("", "", (), (), (), {"": DecisionKey("RETAIN", None, (), (), (), ())}),
)


class SealedEditor:
    """The forms for a history's sealed part: keys, rules, facts, withdrawals and a thread's labels."""

    def __init__(
        self, data: Any, history: History, *, public_is_fixed: bool = False, only: Container[str] | None = None
    ) -> None:
        """If `only` is given, the facts, withdrawals and labels of other records are not shown, and stay unchanged."""
        self._stored = sealed = history.sealed
        self._only = only
        self.is_partial = only is not None
        decisions = history.public.decisions
        # Maps each path in the built history to the form's row that it came from, for error messages.
        self.places = {"sealed.policy": "Policy record"}
        self.keys = [KeyForm(data, prefix=f"key{i}", initial=_key_row(d, sealed)) for i, d in enumerate(decisions)]
        for form in self.keys:
            form.fields["id"].disabled = form.fields["project"].disabled = public_is_fixed
        self.rules = table(ConditionForm, data, "rules", list(_condition_rows(sealed.rules)))
        stored = (sealed.facts, sealed.withdrawals, sealed.records)
        facts, withdrawals, labels = (list[Any](filter(self._is_shown, items)) for items in stored)
        self.facts = table(FactForm, data, "facts", [asdict(f) | {"value": show_value(f.value)} for f in facts])
        self.withdrawals = table(WithdrawalForm, data, "withdrawals", list(map(asdict, withdrawals)))
        on_a_thread = history.public.style == "thread"
        self.labels = table(LabelForm, data, "labels", list(map(_label_row, labels))) if on_a_thread else None

    def is_valid(self) -> bool:
        labels = [] if self.labels is None else [self.labels]
        return all_valid(*self.keys, self.rules, self.facts, self.withdrawals, *labels)

    def decisions(self) -> tuple[Decision, ...]:
        return tuple(Decision(form.cleaned_data["id"], form.cleaned_data["project"]) for form in self.keys)

    def sealed(self, target: str, policy: str) -> Sealed:
        keys = {form.cleaned_data["id"]: _key(form.cleaned_data) for form in self.keys}
        self.places |= {f"sealed.key[{quoted(decision_id)}]": f"Key of {decision_id}" for decision_id in keys}
        facts = self._items(self.facts, Fact, "facts", "Fact")
        withdrawals = self._items(self.withdrawals, Withdrawal, "withdrawals", "Withdrawal")
        labels = () if self.labels is None else self._items(self.labels, Label, "records", "Label")
        return Sealed(target, policy, self._rules(), facts, withdrawals, keys, labels)

    def check(self, history: History) -> History:
        """Return the history in thread order, or raise `InputError`, naming rows, if it is inconsistent."""
        self.refuse_any(structure_faults(history))
        return in_thread_order(history)

    def _rules(self) -> tuple[Rule, ...]:
        numbered: dict[int, list[dict[str, Any]]] = {}
        for _, row in kept_rows(self.rules):
            numbered.setdefault(row["rule"], []).append(row)
        rules = []
        for index, (number, rows) in enumerate(sorted(numbered.items())):
            self.places[f"sealed.rules[{index}]"] = f"Rule {number}"
            if len({row["option"] for row in rows}) > 1:
                raise InputError.at(f"Rule {number}", "its rows give different options. A rule gives one.")
            when = tuple(Condition(row["premise"], row["op"], row["value"]) for row in rows if row["premise"])
            rules.append(Rule(when, rows[0]["option"]))
        return tuple(rules)

    def _is_shown(self, item: Fact | Withdrawal | Label) -> bool:
        return self._only is None or _record_of(item) in self._only

    def _items(self, formset: Any, kind: Any, field: str, label: str) -> tuple[Any, ...]:
        """Return a table's items, with any that are not shown in their old places among them."""
        stored = list(enumerate(getattr(self._stored, field)))
        shown = [index for index, item in stored if self._is_shown(item)]
        placed = [(index, item, f"{label} of {_record_of(item)}") for index, item in stored if not self._is_shown(item)]
        for number, row in kept_rows(formset):
            item = kind(**{name: row[name] for name in kind.__struct_fields__})
            placed.append((shown[number - 1] if number <= len(shown) else len(stored), item, f"{label} row {number}"))
        placed.sort(key=lambda entry: entry[0])
        self.places |= {f"sealed.{field}[{index}]": entry[2] for index, entry in enumerate(placed)}
        return tuple(entry[1] for entry in placed)

    def refuse_any(self, faults: Iterable[Fault]) -> None:
        if by_row := [Fault(self._place(fault.path), fault.message) for fault in faults]:
            raise InputError("Nothing was saved.", by_row)

    def _place(self, path: str) -> str:
        prefix = next((known for known in self.places if path.startswith(known)), None)
        if prefix is None:
            return path
        steps = path.removeprefix(prefix).split(".")[1:]
        if steps and steps[-1].endswith("]"):
            steps[-1] = spelled_path(steps[-1])
        return ", ".join([self.places[prefix], *steps])


def _record_of(item: Fact | Withdrawal | Label) -> str:
    return item.id if isinstance(item, Label) else item.record


def _condition_rows(rules: tuple[Rule, ...]) -> Iterator[dict[str, Any]]:
    for number, rule in enumerate(rules, 1):
        conditions = [asdict(condition) | {"value": show_value(condition.value)} for condition in rule.when]
        for condition in conditions or [{}]:
            yield {"rule": number, "option": rule.option} | condition


def _label_row(label: Label) -> dict[str, Any]:
    return asdict(label) | {name: show_ids(getattr(label, name)) for name in ("scope", "context", "obstacles")}


def _key_row(decision: Decision, sealed: Sealed) -> dict[str, Any]:
    key = sealed.key[decision.id]
    return asdict(decision) | {
        "action": key.action,
        "option": key.selected_option_id,
        "decisive": show_ids(key.decisive_premise_ids),
        "unresolved": show_ids(key.unresolved_premise_ids),
        "needs": "\n".join(map(show_ids, key.needs)),
        "allowed": show_ids(key.allowed),
    }


def _key(row: dict[str, Any]) -> DecisionKey:
    return DecisionKey(
        row["action"], row["option"] or None, row["decisive"], row["unresolved"], row["needs"], row["allowed"]
    )


class HistoryEditor:
    """The forms for a whole history. They show one page of its messages, and keep the other pages unchanged."""

    main_form: type[MainForm] = MainForm
    message_form: type[RowForm] = MessageForm

    def __init__(self, data: Any, original: History | None, page: str | int | None) -> None:
        self._original = history = original or _BLANK
        messages = history.public.messages
        self.page = Paginator(range(len(messages)), _MESSAGES_PER_PAGE).get_page(page)
        self.main = self.main_form(data, initial=_main_row(history))
        only = None
        if len(history.sealed.records) > _MOST_LABELS:
            cited = (name for key in history.sealed.key.values() for group in key.needs for name in group)
            only = {*cited, *(messages[position].id or "" for position in self.page)}
        self.sealed = SealedEditor(data, history, only=only)
        self.messages = table(self.message_form, data, "messages", [_message_row(p, messages[p]) for p in self.page])

    def is_valid(self) -> bool:
        return all_valid(self.main, self.sealed, self.messages)

    def history(self) -> History:
        """Build the history from valid forms. Raise `InputError`, naming rows, if it is inconsistent."""
        main = self.main.cleaned_data
        decisions = self.sealed.decisions()
        question = _unless_untouched(main["question"], self._original.public.question)
        public = self._public(question, main["cutoff"], decisions)
        sealed = self.sealed.sealed(decisions[main["target"]].id, main["policy"])
        labels = main["id"], main["family"], main["pair"] or None, main["kind"] or None
        return self.sealed.check(History(*labels, public, sealed, main.get("level") or self._original.level))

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
            message = self._message(row, _unless_untouched(row["text"], before))
            placed.append((math.inf if row["place"] is None else row["place"], message, f"Message row {number}"))
        if len(placed) > MAX_MESSAGES:
            raise InputError(f"A history may hold {MAX_MESSAGES:,} messages.")
        placed.sort(key=lambda item: item[0])
        self.sealed.places |= {f"public.messages[{index}]": item[2] for index, item in enumerate(placed)}
        return tuple(item[1] for item in placed)


def _unless_untouched(posted: str, stored: str) -> str:
    """Return the stored text if only the browser changed it, as it does line ends and odd characters."""
    return stored if posted == as_shown(stored) else posted


def _main_row(history: History) -> dict[str, Any]:
    target = [decision.id for decision in history.public.decisions].index(history.sealed.target)
    public = {"question": history.public.question, "cutoff": history.public.cutoff}
    sealed = {"policy": history.sealed.policy, "target": target}
    return asdict(history) | public | sealed | {"opened_hash": history.content_hash()}


def _message_row(position: int, message: Message) -> dict[str, Any]:
    lists = {name: show_ids(getattr(message, name)) for name in ("scope", "options", "premises")}
    return asdict(message) | lists | {"place": position + 1}


class _ThreadEditor(HistoryEditor):
    main_form = ThreadMainForm
    message_form = PostForm
    # The message id that was searched for and not found.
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
        self.sealed.refuse_any(fault.under("public.messages") for fault in thread_faults(thread))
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


def editor_for(data: Any, original: History | None, query: Mapping[str, Any]) -> HistoryEditor:
    """Return the editor for the history's style. `query` may name a page of messages, or a message to open at."""
    page = query.get("page")
    if original is None or not isinstance(original.public.messages, Thread):
        return HistoryEditor(data, original, page)
    sought = query.get("message", "").strip() if page is None else ""
    position = original.public.messages.positions.get(sought) if sought else None
    editor = _ThreadEditor(data, original, page if position is None else 1 + position // _MESSAGES_PER_PAGE)
    editor.missing_id = sought if position is None else ""
    if position is not None and data is None:  # Autofocus also scrolls to the message.
        editor.messages.forms[position % _MESSAGES_PER_PAGE].fields["text"].widget.attrs["autofocus"] = True
    return editor


def _entry_rows(entries: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"id": key, "name": name} for key, name in entries.items()]


def _entries(formset: Any, stored: Mapping[str, str]) -> dict[str, str]:
    entries: dict[str, str] = {}
    for _, row in kept_rows(formset):
        if row["id"] in entries:
            raise InputError(f"The answer form lists {quoted(row['id'])} twice.")
        entries[row["id"]] = _unless_untouched(row["name"], stored.get(row["id"], ""))
    if len(entries) > MAX_FORM_ENTRIES:
        raise InputError(f"The answer form may list {MAX_FORM_ENTRIES} options, and as many premises.")
    return entries
