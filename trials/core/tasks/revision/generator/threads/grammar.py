"""Composes sentences from the parts in `wording.toml`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trials.core.tasks.revision.generator.dice import Dice

_TOKEN = re.compile(r"\{\w+\}|[\[|\]]|[^{\[|\]]+")


class _Blank(NamedTuple):
    name: str


# A list is a choice among forms.
_Form = tuple["str | _Blank | list[_Form]", ...]


class Grammar:
    def __init__(self, rules: Mapping[str, Sequence[str]]) -> None:
        self._rules = {name: [_choice(_tokens(form))[0] for form in forms] for name, forms in rules.items()}

    def say(self, dice: Dice, rule: str, blanks: Mapping[str, str]) -> str:
        """A name in braces is one of `blanks`, or else another rule."""
        pieces: list[str] = []
        fraction = dice.fraction

        def expand(forms: list[_Form]) -> None:
            for part in forms[int(fraction() * len(forms))]:
                if isinstance(part, str):
                    pieces.append(part)
                elif isinstance(part, list):
                    expand(part)
                elif part.name in blanks:
                    pieces.append(blanks[part.name])
                else:
                    expand(self._rules[part.name])

        expand(self._rules[rule])
        return "".join(pieces)


def _tokens(form: str) -> Iterator[str]:
    return iter(_TOKEN.findall(form))


def _choice(tokens: Iterator[str]) -> list[_Form]:
    """Reads up to the bracket that closes it, or to the end."""
    forms: list[_Form] = [()]
    for token in tokens:
        if token == "]":
            break
        if token == "|":
            forms.append(())
        elif token == "[":
            forms[-1] += (_choice(tokens),)
        else:
            forms[-1] += (_Blank(token[1:-1]) if token.startswith("{") else token,)
    return forms
