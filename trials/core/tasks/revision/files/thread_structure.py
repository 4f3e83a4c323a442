"""Finds what is broken in a thread, or in the labels that a history gives its messages."""

from collections.abc import Iterator
from datetime import date
from functools import lru_cache

from trials.core.errors import quoted
from trials.core.memory.history import Thread, ThreadHistory
from trials.core.tasks.revision.files.faults import Fault, name_faults, repeats, unknown
from trials.core.tasks.revision.key import Sealed


def thread_faults(thread: Thread) -> Iterator[Fault]:
    """Each path starts with the message's index."""
    used = set()
    names = {name for message in thread for name in (message.id, message.speaker)}
    has_odd_names = any(name_faults("", names))
    latest = ""
    for index, message in enumerate(thread):
        if message.id in used:
            yield f"[{index}].id", f"duplicate id {quoted(message.id or '')}."
        used.add(message.id)
        if has_odd_names:
            yield from name_faults(f"[{index}]", (message.id, message.speaker))
        if (day := message.date or "") == latest:
            continue
        if not _is_a_date(day):
            yield from _date_faults(f"[{index}].date", day)
            continue
        if day < latest:
            yield f"[{index}].date", f"{day} follows {latest}. A thread is in order of date."
        latest = day


def label_faults(public: ThreadHistory, sealed: Sealed) -> Iterator[Fault]:
    yield from name_faults("public", (public.thread, *public.options, *public.premises))
    yield from _date_faults("public.cutoff", public.cutoff)
    assert isinstance(public.messages, Thread)
    in_thread = public.messages.positions
    if public.messages and (last := public.messages[-1].date or "") > public.cutoff:
        yield "public.cutoff", f"the thread goes on to {last}, and no message may be dated after a cutoff."
    if not public.options:
        yield "public.options", "the answer form needs at least one option."
    context = sealed.logic.context
    for index, label in enumerate(sealed.records):
        path = f"sealed.records[{index}]"
        yield from unknown(f"{path}.id", [label.id], in_thread, "a message of the thread")
        yield from _date_faults(f"{path}.effective_at", label.effective_at)
        if not label.context:
            continue
        yield from unknown(f"{path}.context", label.context, in_thread, "a message of the thread")
        yield from repeats(f"{path}.context", (label.id, *label.context))
        for other in label.context:
            for lacking in sorted(set(context.get(other, ())) - {label.id, *label.context}):
                yield f"{path}.context", f"it lacks {quoted(lacking)}, which is the context of {quoted(other)}."


def _date_faults(path: str, day: str) -> Iterator[Fault]:
    if not _is_a_date(day):
        yield path, f"{quoted(day)} is no date of the calendar."


@lru_cache(maxsize=4096)
def _is_a_date(day: str) -> bool:
    try:
        date.fromisoformat(day)
    except ValueError:
        return False
    return True
