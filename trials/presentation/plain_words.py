"""Puts sentences and refusals, which files and the console share, into a page's words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.utils.text import capfirst

from trials.core.errors import InputError
from trials.core.formats.tables import Term, in_a_sentence
from trials.core.memory.built_in import BUILT_IN, named
from trials.core.tasks.revision.metrics import METRIC_NAMES
from trials.errors import ConflictError, NotFoundError

_NAMES = {
    **{name: in_a_sentence(named(name)) for name in (*BUILT_IN, "dense")},
    # The other metrics are ordinary words too.
    **{name: in_a_sentence(Term(name, title)) for name, title in METRIC_NAMES.items() if "_" in name},
    "max_cost": "the most to spend",
}
# Text in quotes is a user's own. A plain name may hold an identifier, as "recent messages" does.
_LEFT_ALONE = '"[^"]*"|(?i:' + "|".join(re.escape(plain) for name, plain in _NAMES.items() if plain != name) + ")"
# A longer name that only holds one of ours is a user's own too.
_TO_SKIP_OR_NAME = re.compile(rf"{_LEFT_ALONE}|(?<![\w./-])({'|'.join(_NAMES)})(?![\w/-]|\.\w)")


def with_plain_names(sentences: str) -> str:
    return _TO_SKIP_OR_NAME.sub(_plain_name, sentences)


def _plain_name(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    before = found.string[: found.start()].rstrip()
    begins_a_sentence = not before or before.endswith(".")
    return str(capfirst(_NAMES[found[1]])) if begins_a_sentence else _NAMES[found[1]]


# A place in a protocol or a history, such as `$.worker.temperature` or `gates[0]`, where a fault begins.
_PATH = re.compile(r"(?:^ *(?:\$\.)?[a-z_]+(?:\.[a-z_]+)*|(?:\$\.)?[a-z_.]+\[\d+\][\w.\[\]]*)(?=: )", re.MULTILINE)
_STEP = re.compile(r"([a-z_]+)(?:\[(\d+)\])?")
_WORDS = {
    "api_key_env": "key's environment variable",
    "base_url": "address",
    "histories": "history",
    "needs": "group",
    "public": "",
    "sealed": "",
    "slug": "short name",
}


@contextmanager
def refusals_shown_on(form: BaseForm) -> Iterator[None]:
    """Put a service's refusal on the form, so that the page comes back with all that was typed."""
    try:
        yield
    except InputError as error:
        for line in (error.summary, *error.faults):
            _show(form, line)
    except (ConflictError, NotFoundError) as error:
        form.add_error(None, in_plain_words(str(error)))


def _show(form: BaseForm, fault: str) -> None:
    path = _PATH.match(fault)
    fields = [name for name, _ in _STEP.findall(path[0]) if name in form.fields] if path else []
    if form.is_multipart() and fault.startswith("$"):
        form.add_error(None, fault)  # It is a place in the uploaded file, which the person must find there.
    elif path and fields:
        form.add_error(fields[-1], capfirst(with_plain_names(fault[path.end() :].removeprefix(": "))))
    else:
        form.add_error(None, in_plain_words(fault))


def in_plain_words(text: str) -> str:
    """With `gates[0]: …` as `Gate 1: …`, and so on for every path and identifier."""
    return with_plain_names(_PATH.sub(_spelled_out, text))


def _spelled_out(path: re.Match[str]) -> str:
    steps = []
    for name, index in _STEP.findall(path[0]):
        words = _WORDS.get(name, name.replace("_", " "))
        steps.append(f"{words.removesuffix('s')} {int(index) + 1}" if index else words)
    spelled = ", ".join(filter(None, steps))
    goes_on_a_phrase = path.string[: path.start()].endswith(", ")
    return spelled if goes_on_a_phrase else str(capfirst(spelled))
