"""Validate histories and threads beyond the types of their fields: ids, references, dates and rules."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from functools import lru_cache

from trials.core.errors import Fault, quoted
from trials.core.memory.history import COUNTING_TYPES, Message, PublicHistory, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import DecisionKey, FactValue, History, Sealed

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|^\s|\s$")


def _name_faults(path: str, names: Iterable[str | None]) -> Iterator[Fault]:
    for name in names:
        if name is not None and _UNPRINTABLE.search(name):
            yield Fault(path, f"{quoted(name)} has a control character, or starts or ends with a space.")


def _unknown(path: str, names: Iterable[str | None], known: Collection[str], what: str) -> Iterator[Fault]:
    """Yield a fault for each name that is not in `known`. `what` says what it should have been."""
    for name in names:
        if name is not None and name not in known:
            yield Fault(path, f"{quoted(name)} is not {what}.")


def _duplicates(path: str, names: Iterable[str]) -> Iterator[Fault]:
    seen = set()
    for name in names:
        if name in seen:
            yield Fault(path, f"duplicate id {quoted(name)}.")
        seen.add(name)


def thread_faults(thread: Thread) -> Iterator[Fault]:
    """Yield a thread's faults. Each path starts with the message's index."""
    used = set()
    names = {name for message in thread for name in (message.id, message.speaker)}
    has_odd_names = any(_name_faults("", names))
    latest = ""
    for index, message in enumerate(thread):
        if message.id in used:
            yield Fault(f"[{index}].id", f"duplicate id {quoted(message.id or '')}.")
        used.add(message.id)
        if has_odd_names:
            yield from _name_faults(f"[{index}]", (message.id, message.speaker))
        if (day := message.date or "") == latest:
            continue
        if not _is_a_date(day):
            yield from _date_faults(f"[{index}].date", day)
            continue
        if day < latest:
            yield Fault(f"[{index}].date", f"{day} follows {latest}. A thread is in order of date.")
        latest = day


def _label_faults(public: ThreadHistory, sealed: Sealed) -> Iterator[Fault]:
    yield from _name_faults("public", (public.thread, *public.options, *public.premises))
    yield from _date_faults("public.cutoff", public.cutoff)
    assert isinstance(public.messages, Thread)
    in_thread = public.messages.positions
    if public.messages and (last := public.messages[-1].date or "") > public.cutoff:
        yield Fault("public.cutoff", f"the thread goes on to {last}, and no message may be dated after a cutoff.")
    if not public.options:
        yield Fault("public.options", "the answer form needs at least one option.")
    context = sealed.logic.context
    for index, label in enumerate(sealed.records):
        path = f"sealed.records[{index}]"
        yield from _unknown(f"{path}.id", [label.id], in_thread, "a message of the thread")
        yield from _date_faults(f"{path}.effective_at", label.effective_at)
        if not label.context:
            continue
        yield from _unknown(f"{path}.context", label.context, in_thread, "a message of the thread")
        yield from _duplicates(f"{path}.context", (label.id, *label.context))
        for other in label.context:
            for lacking in sorted(set(context.get(other, ())) - {label.id, *label.context}):
                yield Fault(f"{path}.context", f"it lacks {quoted(lacking)}, which is the context of {quoted(other)}.")


def _date_faults(path: str, day: str) -> Iterator[Fault]:
    if not _is_a_date(day):
        yield Fault(path, f"{quoted(day)} is no date of the calendar.")


@lru_cache(maxsize=4096)
def _is_a_date(day: str) -> bool:
    try:
        date.fromisoformat(day)
    except ValueError:
        return False
    return True


def structure_faults(history: History) -> Iterator[Fault]:
    """Yield a history's faults. Those of its thread are left to `thread_faults`."""
    sealed = history.sealed
    for field in ("id", "family", "pair", "kind"):
        yield from _name_faults(field, [getattr(history, field)])
    yield from _question_faults(history.public)
    if isinstance(history.public, ThreadHistory):
        if faults := list(_label_faults(history.public, sealed)):
            yield from faults
            return
    elif sealed.records:
        yield Fault("sealed.records", "only a history on a thread has these.")
    elif history.level != "full":
        yield Fault("level", "only a history on a thread has one.")
    public = history.labelled
    messages = "public.messages" if public is history.public else "sealed.records"
    yield from _message_faults(public.messages, messages)
    records = public.records()
    policy = records.get(sealed.policy)
    if policy is None or policy.type != "policy":
        yield Fault("sealed.policy", f"{quoted(sealed.policy)} is not the id of a policy record.")
        policy = None
    else:
        yield from _rule_faults(sealed, policy)
    if any(message.type == "policy" for message in records.values()):
        yield from _decision_faults(public, messages)
        yield from _fact_faults(sealed, public, records)
    yield from _value_faults(sealed)
    yield from _withdrawal_faults(sealed, records)
    asked = [decision.id for decision in public.decisions]
    yield from _unknown("sealed.target", [sealed.target], asked, "a decision of the question")
    yield from _unknown("sealed.key", sealed.key, asked, "a decision of the question")
    citable = sealed.logic.with_context(records)
    for decision_id in asked:
        if decision_id in sealed.key:
            path = f"sealed.key[{quoted(decision_id)}]"
            key = sealed.key[decision_id]
            yield from _option_and_premise_faults(path, key, policy) if policy else ()
            for index, group in enumerate(key.needs):
                yield from _unknown(f"{path}.needs[{index}]", group, records, "the id of a record")
            yield from _unknown(f"{path}.allowed", key.allowed, citable, "the id of a record")
        else:
            yield Fault("sealed.key", f"there is no key for {quoted(decision_id)}.")


def _question_faults(public: PublicHistory) -> Iterator[Fault]:
    first, second = public.decisions
    yield from _name_faults("public.decisions", [first.id, first.project, second.id, second.project])
    yield from _duplicates("public.decisions[1].id", [first.id, second.id])
    if first.project == second.project:
        yield Fault("public.decisions[1].project", f"both decisions belong to {quoted(first.project)}.")


def _message_faults(messages: Iterable[Message], place: str) -> Iterator[Fault]:
    used: set[str] = set()
    for index, message in enumerate(messages):
        path = f"{place}[{index}]"
        if message.type is None:
            yield Fault(path, '"type" is missing.')
        if message.speaker is not None or message.date is not None:
            yield Fault(path, 'only a message of a thread has a "speaker" or a "date".')
        names = (message.id, message.option, *message.scope, *message.options, *message.premises)
        yield from _name_faults(path, names)
        if message.id is not None:
            if message.id in used:
                yield Fault(f"{path}.id", f"duplicate id {quoted(message.id)}.")
            used.add(message.id)
        if message.type in COUNTING_TYPES:
            required = {"policy": ["options"], "decision": ["scope", "option"]}.get(message.type, [])
            for field in ("id", "effective_at", *required):
                if getattr(message, field) in (None, ()):
                    yield Fault(f"{path}.{field}", f"a {message.type} needs {quoted(field)}.")
            yield from _duplicates(f"{path}.options", message.options)
            yield from _duplicates(f"{path}.premises", message.premises)


def _rule_faults(sealed: Sealed, policy: Message) -> Iterator[Fault]:
    for index, rule in enumerate(sealed.rules):
        path = f"sealed.rules[{index}]"
        yield from _unknown(f"{path}.option", [rule.option], policy.options, "an option of the policy record")
        for number, condition in enumerate(rule.when):
            place = f"{path}.when[{number}]"
            yield from _unknown(
                f"{place}.premise", [condition.premise], policy.premises, "a premise of the policy record"
            )
            if condition.op not in ("eq", "ne") and _type_of(condition.value) != "a number":
                yield Fault(
                    f"{place}.op", f"{condition.op} compares numbers, but the value is {_type_of(condition.value)}."
                )
        if not rule.when and any(not earlier.when for earlier in sealed.rules[:index]):
            yield Fault(f"{path}.when", "there is already an otherwise rule.")


def _decision_faults(public: PublicHistory, place: str) -> Iterator[Fault]:
    options = {option for message in public.messages if message.type == "policy" for option in message.options}
    for index, message in enumerate(public.messages):
        if message.type == "decision" and not public.projects.isdisjoint(message.scope):
            yield from _unknown(f"{place}[{index}].option", [message.option], options, "an option of a policy")


def _fact_faults(sealed: Sealed, public: PublicHistory, records: dict[str, Message]) -> Iterator[Fault]:
    policies = [message for message in records.values() if message.type == "policy"]
    premises = {premise for policy in policies for premise in policy.premises}
    projects = public.projects.union(*(message.scope for message in public.messages))
    stated = set()
    for index, fact in enumerate(sealed.facts):
        path = f"sealed.facts[{index}]"
        yield from _unknown(f"{path}.record", [fact.record], records, "the id of a record")
        yield from _unknown(f"{path}.project", [fact.project], projects, "a project of this history")
        yield from _unknown(f"{path}.premise", [fact.premise], premises, "a premise of a policy record")
        if (fact.record, fact.project, fact.premise) in stated:
            yield Fault(
                path, f"{quoted(fact.record)} already states {quoted(fact.premise)} for {quoted(fact.project)}."
            )
        stated.add((fact.record, fact.project, fact.premise))


def _value_faults(sealed: Sealed) -> Iterator[Fault]:
    uses = [
        (f"sealed.rules[{index}].when[{number}].value", condition.premise, condition.value)
        for index, rule in enumerate(sealed.rules)
        for number, condition in enumerate(rule.when)
    ]
    uses += [(f"sealed.facts[{index}].value", f.premise, f.value) for index, f in enumerate(sealed.facts)]
    types: dict[str, str] = {}
    for path, premise, value in uses:
        if isinstance(value, float) and not math.isfinite(value):
            yield Fault(path, "the number is too large.")
        if types.setdefault(premise, _type_of(value)) != _type_of(value):
            yield Fault(path, f"{quoted(premise)} is {_type_of(value)} here, but {types[premise]} elsewhere.")


def _type_of(value: FactValue) -> str:
    return "true or false" if isinstance(value, bool) else "text" if isinstance(value, str) else "a number"


def _withdrawal_faults(sealed: Sealed, records: dict[str, Message]) -> Iterator[Fault]:
    notes = {record_id for record_id, message in records.items() if message.type == "note"}
    withdrawing = {withdrawal.record for withdrawal in sealed.withdrawals}
    withdrawn = set()
    for index, withdrawal in enumerate(sealed.withdrawals):
        path = f"sealed.withdrawals[{index}]"
        note = withdrawal.withdraws
        yield from _unknown(f"{path}.record", [withdrawal.record], records, "the id of a record")
        yield from _unknown(f"{path}.withdraws", [note], notes, "the id of a note")
        if note in withdrawing:
            yield Fault(f"{path}.withdraws", f"{quoted(note)} is a withdrawal, which cannot itself be withdrawn.")
        if note in withdrawn:
            yield Fault(f"{path}.withdraws", f"{quoted(note)} is withdrawn twice.")
        withdrawn.add(note)


def _option_and_premise_faults(path: str, key: DecisionKey, policy: Message) -> Iterator[Fault]:
    option = [key.selected_option_id]
    yield from _unknown(f"{path}.selected_option_id", option, policy.options, "an option of the policy record")
    for field in ("decisive_premise_ids", "unresolved_premise_ids"):
        yield from _unknown(f"{path}.{field}", getattr(key, field), policy.premises, "a premise of the policy record")
        yield from _duplicates(f"{path}.{field}", getattr(key, field))
