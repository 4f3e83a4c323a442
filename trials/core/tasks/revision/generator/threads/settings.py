"""The words of a generated thread, how they are composed, and the people who write them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from trials.core.formats.text import Value
from trials.core.tasks.revision.generator.domains import Dice, read_packaged


class PremiseWords(Value, frozen=True):
    kind: Literal["need", "asset", "test", "roster", "number", "category"]
    # The policy's own name for it, and then its paraphrases.
    names: tuple[str, ...]
    # These four are a number's.
    said: str = ""
    unit: str = ""
    step: int = 0
    grows: bool = False
    # A category's.
    values: tuple[str, ...] = ()


class PolicyWords(Value, frozen=True):
    name: str
    options: tuple[str, str, str]
    premises: tuple[PremiseWords, ...]


class Setting(Value, frozen=True):
    outsiders: tuple[str, ...]
    things: tuple[str, ...]
    # The first rests on a test, and the second on a list.
    policies: tuple[PolicyWords, PolicyWords, PolicyWords, PolicyWords]


class Wording(Value, frozen=True):
    names: dict[str, tuple[str, ...]]
    rules: dict[str, tuple[str, ...]]


@cache
def settings() -> tuple[Setting, ...]:
    return tuple(msgspec.toml.decode(read_packaged("threads/settings.toml"), type=dict[str, Setting]).values())


@cache
def wording() -> Wording:
    return msgspec.toml.decode(read_packaged("threads/wording.toml"), type=Wording)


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


_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = dict(enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen", "twenty"]))
_NUMBERS |= {30: "thirty", 40: "forty", 50: "fifty", 60: "sixty", 70: "seventy", 80: "eighty", 90: "ninety"}
# Not from the `calendar` module, whose names follow the machine's locale.
_MONTHS = "January February March April May June July August September October November December"
_DATE_FORMS = ("{day} {month}", "{day} {month}", "{month} {day}", "{day} {month:.3}")

# A day further ahead than this could be taken for one of last year.
_NEAR_DAYS = 90

_SENTENCE_START = re.compile(r"(?:^|(?<=[.?] ))[a-z]")
_IN_FULL = {"can't": "cannot", "won't": "will not", "n't": " not", "I'm": "I am", "'ve": " have", "'ll": " will"}
_CONTRACTION = re.compile("|".join(_IN_FULL))


class Person(NamedTuple):
    name: str
    uses_capitals: bool
    uses_contractions: bool
    ends_with_a_stop: bool
    spells_numbers: bool
    date_form: str
    # What goes before a name when they address someone.
    mention: str
    opener: str
    closer: str
    # The chance of each of the three ways in which a message may wander on to something else.
    wordiness: float

    def number(self, value: int) -> str:
        return _NUMBERS[value] if self.spells_numbers and value in _NUMBERS else f"{value:,}"

    def date(self, day: date, today: date) -> str:
        text = self.date_form.format(day=day.day, month=_MONTHS.split()[day.month - 1])
        is_plain = day.year == today.year and (day - today).days <= _NEAR_DAYS
        return text if is_plain else f"{text} {day.year}"

    def writes(self, text: str) -> str:
        if not self.uses_contractions:
            text = _CONTRACTION.sub(lambda found: _IN_FULL[found[0]], text)
        if self.uses_capitals:
            text = _SENTENCE_START.sub(lambda found: found[0].upper(), text)
        return text if self.ends_with_a_stop else text.removesuffix(".")


def draw_people(dice: Dice) -> list[Person]:
    names = wording().names
    openers = dice.shuffled(names["openers"])
    return [
        Person(
            name=name,
            uses_capitals=dice.chance(0.75),
            uses_contractions=dice.chance(0.75),
            ends_with_a_stop=dice.chance(0.7),
            spells_numbers=dice.chance(0.4),
            date_form=dice.pick(_DATE_FORMS),
            mention="@" if dice.chance(0.25) else "",
            opener=opener,
            closer=dice.pick(names["closers"]) if dice.chance(0.5) else "",
            wordiness=dice.pick((0.0, 0.0, 0.02, 0.05, 0.2)),
        )
        for name, opener in zip(dice.shuffled(names["people"])[: dice.between(9, 14)], openers, strict=False)
    ]
