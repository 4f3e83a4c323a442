"""Turns a history's rules, facts and keys into forms, and back."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from trials.core.errors import InputError, quoted
from trials.core.memory.history import Decision
from trials.core.tasks.revision.corpus import Condition, DecisionKey, Fact, History, Label, Rule, Sealed, Withdrawal
from trials.core.tasks.revision.files.corpus import in_thread_order
from trials.core.tasks.revision.files.structure import structure_faults
from trials.presentation.editor.fields import show_ids, show_value
from trials.presentation.editor.forms import ConditionForm, FactForm, KeyForm, LabelForm, WithdrawalForm
from trials.presentation.editor.tables import all_valid, kept_rows, table


class SealedEditor:
    def __init__(self, data: Any, history: History, *, public_is_fixed: bool = False) -> None:
        sealed = history.sealed
        decisions = history.public.decisions
        # Names each part of the built history by the row that it came from, for error messages.
        self.places = {"sealed.policy": "Policy record"}
        self.keys = [KeyForm(data, prefix=f"key{i}", initial=_key_row(d, sealed)) for i, d in enumerate(decisions)]
        for form in self.keys:
            form.fields["id"].disabled = form.fields["project"].disabled = public_is_fixed
        self.rules = table(ConditionForm, data, "rules", list(_condition_rows(sealed.rules)))
        self.facts = table(FactForm, data, "facts", [asdict(f) | {"value": show_value(f.value)} for f in sealed.facts])
        self.withdrawals = table(WithdrawalForm, data, "withdrawals", [asdict(item) for item in sealed.withdrawals])
        on_a_thread = history.public.style == "thread"
        self.labels = table(LabelForm, data, "labels", list(map(_label_row, sealed.records))) if on_a_thread else None

    def is_valid(self) -> bool:
        labels = [] if self.labels is None else [self.labels]
        return all_valid(*self.keys, self.rules, self.facts, self.withdrawals, *labels)

    def decisions(self) -> tuple[Decision, ...]:
        return tuple(Decision(form.cleaned_data["id"], form.cleaned_data["project"]) for form in self.keys)

    def sealed(self, target: str, policy: str) -> Sealed:
        keys = {form.cleaned_data["id"]: _key(form.cleaned_data) for form in self.keys}
        self.places |= {f"sealed.key[{quoted(decision_id)}]": f"Key of {decision_id}" for decision_id in keys}
        facts = self._items(self.facts, Fact, "sealed.facts", "Fact")
        withdrawals = self._items(self.withdrawals, Withdrawal, "sealed.withdrawals", "Withdrawal")
        labels = () if self.labels is None else self._items(self.labels, Label, "sealed.records", "Label")
        return Sealed(target, policy, self._rules(), facts, withdrawals, keys, labels)

    def check(self, history: History) -> History:
        """Raises `InputError`, naming the form's rows, if the built history does not hold together."""
        if faults := [f"{self.place(path)}: {cause}" for path, cause in structure_faults(history)]:
            raise InputError("Nothing was saved.", faults)
        return in_thread_order(history)

    def _rules(self) -> tuple[Rule, ...]:
        numbered: dict[int, list[dict[str, Any]]] = {}
        for _, row in kept_rows(self.rules):
            numbered.setdefault(row["rule"], []).append(row)
        rules = []
        for index, (number, rows) in enumerate(sorted(numbered.items())):
            self.places[f"sealed.rules[{index}]"] = f"Rule {number}"
            if len({row["option"] for row in rows}) > 1:
                raise InputError(f"Rule {number}: its rows give different options. A rule gives one.")
            when = tuple(Condition(row["premise"], row["op"], row["value"]) for row in rows if row["premise"])
            rules.append(Rule(when, rows[0]["option"]))
        return tuple(rules)

    def _items(self, formset: Any, kind: Any, path: str, label: str) -> tuple[Any, ...]:
        rows = list(kept_rows(formset))
        self.places |= {f"{path}[{index}]": f"{label} row {number}" for index, (number, _) in enumerate(rows)}
        return tuple(kind(**{name: row[name] for name in kind.__struct_fields__}) for _, row in rows)

    def place(self, path: str) -> str:
        prefix = next((known for known in self.places if path.startswith(known)), None)
        return path if prefix is None else self.places[prefix] + path.removeprefix(prefix).replace(".", ", ")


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
