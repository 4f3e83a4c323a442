"""Rephrase messages for the web pages, with plain names in place of the identifiers that files and the console use."""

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
    # Metrics without an underscore, such as `target`, are also ordinary words, so they are not replaced.
    **{name: in_a_sentence(Term(name, title)) for name, title in METRIC_NAMES.items() if "_" in name},
    "max_cost": "the most to spend",
}
# Skip quoted text, which a user wrote, and plain names that contain an identifier, such as "recent messages".
_TO_SKIP = '"[^"]*"|(?i:' + "|".join(re.escape(plain) for name, plain in _NAMES.items() if plain != name) + ")"
# An identifier inside a longer name or a path does not match, since a user chose that name.
_TO_SKIP_OR_NAME = re.compile(rf"{_TO_SKIP}|(?<![\w./-])({'|'.join(_NAMES)})(?![\w/-]|\.\w)")
_FIELD_NAMES = {
    "api_key_env": "key's environment variable",
    "base_url": "address",
    "histories": "history",
    "needs": "group",
    "public": "",
    "sealed": "",
    "slug": "short name",
}


def with_plain_names(sentences: str) -> str:
    """Replace the identifiers of arms and metrics with their display names."""
    return _TO_SKIP_OR_NAME.sub(_plain_name, sentences)


def _plain_name(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    before = found.string[: found.start()].rstrip()
    begins_a_sentence = not before or before.endswith(".")
    return str(capfirst(_NAMES[found[1]])) if begins_a_sentence else _NAMES[found[1]]


@contextmanager
def refusals_shown_on(form: BaseForm) -> Iterator[None]:
    """Catch a service's refusal and add it to the form's errors, so that the page keeps all that was typed."""
    try:
        yield
    except InputError as error:
        for fault in (error.summary, *error.faults):
            _add_error(form, fault)
    except (ConflictError, NotFoundError) as error:
        form.add_error(None, in_plain_words(error))


def _add_error(form: BaseForm, fault: Fault) -> None:
    fields = [name for name, _ in _steps(fault.path) if name in form.fields]
    if form.is_multipart() and fault.path.startswith("$"):
        form.add_error(None, str(fault))  # The path points into the uploaded file, so it is shown as it is.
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
        words = _FIELD_NAMES.get(name, name.replace("_", " "))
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
