"""Version 2 of the corpus file, whose histories ask their questions of shared threads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import asdict, replace

from trials.core.errors import quoted, suggestion
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text, Value
from trials.core.memory.history import MAX_MESSAGES, Date, Decision, Message, Thread, ThreadHistory
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.files.thread_structure import thread_faults
from trials.core.tasks.revision.key import Sealed

MAX_FORM_ENTRIES = 100

_Form = Annotated[dict[Name, Text], msgspec.Meta(max_length=MAX_FORM_ENTRIES)]


class Post(Value, frozen=True, gc=False):
    """One message of a thread."""

    id: Name
    speaker: Name
    date: Date
    text: Text


Posts = Annotated[tuple[Post, ...], msgspec.Meta(min_length=1, max_length=MAX_MESSAGES)]


class Asked(Value, frozen=True):
    """The public part of a history on a thread. `options` and `premises` give each id's name in the thread."""

    thread: Name
    question: Text
    cutoff: Date
    decisions: Annotated[tuple[Decision, ...], msgspec.Meta(min_length=2, max_length=2)]
    options: _Form
    premises: _Form


class HistoryOnThread(Value, frozen=True):
    id: Name
    family: Name
    pair: Name | None
    kind: Name | None
    public: Asked
    sealed: Sealed


class ThreadReader:
    """A family's threads differ in a few messages, so each shares the rest with the one that was read before it."""

    def __init__(self) -> None:
        self._previous: dict[Post, Message] = {}
        self._names: dict[str, str] = {}

    def thread_of(self, posts: Iterable[Post]) -> Thread:
        previous = self._previous
        self._previous = {}
        shared = self._names.setdefault
        messages = []
        for post in posts:
            message = previous.get(post) or Message(
                id=post.id,
                speaker=shared(post.speaker, post.speaker),
                date=shared(post.date, post.date),
                text=post.text,
            )
            self._previous[post] = message
            messages.append(message)
        return Thread(messages)


def faults_across(threads: Mapping[str, Thread], histories: Sequence[HistoryOnThread | None]) -> Iterator[str]:
    """A history that could not be read is None."""
    for name, thread in threads.items():
        yield from (f"$.threads[{quoted(name)}]{place}: {cause}" for place, cause in thread_faults(thread))
    families: dict[str, str] = {}
    for index, history in enumerate(histories):
        if history is None:
            continue
        path = f"$.histories[{index}].public.thread"
        name = history.public.thread
        if name not in threads:
            yield f"{path}: there is no thread {quoted(name)}.{suggestion(name, threads)}"
        elif (family := families.setdefault(name, history.family)) != history.family:
            yield f"{path}: {one_family_a_thread(name, family)}"
    if all(histories):
        yield from (f"$.threads[{quoted(name)}]: no history is on it." for name in threads if name not in families)


def one_family_a_thread(name: str, family: str) -> str:
    return f"{quoted(name)} is a thread of the family {quoted(family)}. Families are independent, so they share none."


def on_its_thread(history: HistoryOnThread, threads: Mapping[str, Thread]) -> History:
    public = ThreadHistory(messages=threads[history.public.thread], **asdict(history.public))
    return History(history.id, history.family, history.pair, history.kind, public, history.sealed)


def in_thread_order(history: History) -> History:
    """The solver breaks ties by the order of the labels. That of the answer form's entries means nothing."""
    public = history.public
    if not isinstance(public, ThreadHistory) or not isinstance(public.messages, Thread):
        return history
    positions = public.messages.positions
    records = tuple(sorted(history.sealed.records, key=lambda label: positions[label.id]))
    form = {"options": dict(sorted(public.options.items())), "premises": dict(sorted(public.premises.items()))}
    return replace(history, public=replace(public, **form), sealed=replace(history.sealed, records=records))


def as_in_the_file(history: History) -> HistoryOnThread:
    asked = Asked(*(getattr(history.public, name) for name in Asked.__struct_fields__))
    return HistoryOnThread(history.id, history.family, history.pair, history.kind, asked, history.sealed)


def thread_text(name: str, thread: Iterable[Message]) -> bytes:
    """A member of "threads", with a line for each message."""
    lines = b",\n      ".join(map(jsontext.encode, thread))
    return b"\n    %b: [\n      %b\n    ]" % (jsontext.encode(name), lines)
