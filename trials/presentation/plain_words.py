"""Puts sentences and refusals, which files and the console share, into a page's words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.utils.text import capfirst

from trials.core.errors import Fault, InputError, RefusalError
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
        for fault in (error.summary, *error.faults):
            _show(form, fault)
    except (ConflictError, NotFoundError) as error:
        form.add_error(None, in_plain_words(error))


def _show(form: BaseForm, fault: Fault) -> None:
    fields = [name for name, _ in _steps(fault.path) if name in form.fields]
    if form.is_multipart() and fault.path.startswith("$"):
        form.add_error(None, str(fault))  # It is a place in the uploaded file, which the person must find there.
    elif fields:
        form.add_error(fields[-1], capfirst(with_plain_names(fault.message)))
    else:
        form.add_error(None, in_plain_words(fault))


def in_plain_words(problem: str | Fault | Exception) -> str:
    """Phrase a problem for a page, with a fault at `gates[0]` as "Gate 1: …", and plain names for identifiers."""
    parts = problem.parts if isinstance(problem, RefusalError) else [problem]
    return with_plain_names("".join(map(_phrased, parts)))


def _phrased(part: str | Fault | Exception) -> str:
    if isinstance(part, Fault) and (place := spelled_path(part.path)):
        return f"{capfirst(place)}: {part.message}"
    return str(part)


def spelled_path(path: str) -> str:
    """Return `$.gates[0].arm` as "gate 1, arm". The result is empty if the path is best shown as it is."""
    spelled = []
    for name, index in _steps(path):
        words = _WORDS.get(name, name.replace("_", " "))
        spelled.append(f"{words.removesuffix('s')} {int(index) + 1}" if index else words)
    return ", ".join(filter(None, spelled))


def _steps(path: str) -> list[tuple[str, str]]:
    """Return each field's name and list index. A place in words, or with a user's own key in it, has no steps."""
    steps = []
    for step in path.removeprefix("$.").split("."):
        name, _, index = step.removesuffix("]").partition("[")
        if not (name.isidentifier() and name.islower()) or (index and not index.isdecimal()):
            return []
        steps.append((name, index))
    return steps
