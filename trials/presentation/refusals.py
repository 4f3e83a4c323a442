"""Shows a service's refusal on the form that caused it, in the page's words and not a file's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.forms import BaseForm
from django.utils.text import capfirst

from trials.core.errors import InputError
from trials.errors import ConflictError, NotFoundError
from trials.presentation.plain_names import with_plain_names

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
