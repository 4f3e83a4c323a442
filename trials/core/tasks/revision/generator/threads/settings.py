"""A thread's invented settings, the grammar that composes its sentences, and its speakers' writing habits."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Literal, NamedTuple

from trials.core.formats.text import Value
from trials.core.tasks.revision.generator.domains import Dice, load_toml

_TOKEN = re.compile(r"\{\w+\}|[\[|\]]|[^{\[|\]]+")

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
NUMBER_WORDS = dict(enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen", "twenty"]))
NUMBER_WORDS |= {30: "thirty", 40: "forty", 50: "fifty", 60: "sixty", 70: "seventy", 80: "eighty", 90: "ninety"}
# The `calendar` module's month names would vary with the machine's locale.
_MONTHS = "January February March April May June July August September October November December"
_DATE_FORMS = ("{day} {month}", "{day} {month}", "{month} {day}", "{day} {month:.3}")
# A date further ahead than this is written with its year, so that it is not mistaken for a past date.
_NEAR_DAYS = 90

_SENTENCE_START = re.compile(r"(?:^|(?<=[.?] ))[a-z]")
_NAME_OF_A_COUNT = re.compile(r"\b(count|tally|number|total)\b")


class PremiseWords(Value, frozen=True):
    kind: Literal["need", "asset", "test", "roster", "number", "category"]
    # The policy's own name for it, and then its paraphrases.
    names: tuple[str, ...]
    # For a number only. `said` is a paraphrase as a whole clause, and `grows` means that the value never falls.
    said: str = ""
    unit: str = ""
    step: int = 0
    grows: bool = False
    # For a category only.
    values: tuple[str, ...] = ()


class PolicyWords(Value, frozen=True):
    name: str
    options: tuple[str, str, str]
    premises: tuple[PremiseWords, ...]


class Setting(Value, frozen=True):
    outsiders: tuple[str, ...]
    things: tuple[str, ...]
    # The first policy depends on a test result, and the second on a membership list.
    policies: tuple[PolicyWords, PolicyWords, PolicyWords, PolicyWords]


class Wording(Value, frozen=True):
    names: dict[str, tuple[str, ...]]
    rules: dict[str, tuple[str, ...]]


@cache
def settings() -> tuple[Setting, ...]:
    return tuple(load_toml("threads/settings.toml", dict[str, Setting]).values())


@cache
def wording() -> Wording:
    return load_toml("threads/wording.toml", Wording)


class _Blank(NamedTuple):
    name: str


# A list is a choice among forms.
_Form = tuple["str | _Blank | list[_Form]", ...]


class Grammar:
    def __init__(self, rules: Mapping[str, Sequence[str]]) -> None:
        self._rules = {name: [_parse(form) for form in forms] for name, forms in rules.items()}

    def say(self, dice: Dice, rule: str, blanks: Mapping[str, str]) -> str:
        """Expand a rule into random text. A name in braces is looked up in `blanks`, and then among the rules."""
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


def _parse(form: str) -> _Form:
    return _parse_choice(iter(_TOKEN.findall(form)))[0]


def _parse_choice(tokens: Iterator[str]) -> list[_Form]:
    """Parse the alternatives of `[a|b]`, up to the closing bracket or the last token."""
    forms: list[_Form] = [()]
    for token in tokens:
        if token == "]":
            break
        if token == "|":
            forms.append(())
        elif token == "[":
            forms[-1] += (_parse_choice(tokens),)
        else:
            forms[-1] += (_Blank(token[1:-1]) if token.startswith("{") else token,)
    return forms


class Person(NamedTuple):
    name: str
    uses_capitals: bool
    ends_with_a_stop: bool
    spells_numbers: bool
    date_form: str
    # What goes before a name when they address someone.
    mention: str
    opener: str
    closer: str
    # The chance of adding a sentence to a settled note or a decision.
    wordiness: float

    def number(self, value: int) -> str:
        return NUMBER_WORDS[value] if self.spells_numbers and value in NUMBER_WORDS else f"{value:,}"

    def amount(self, value: int, unit: str, noun: str = "") -> str:
        """Write a number with its unit, unless `noun`, such as "page count", has just said what is counted."""
        is_implied = _NAME_OF_A_COUNT.search(noun) and not unit.startswith("thousand")
        return self.number(value) if is_implied else f"{self.number(value)} {unit}"

    def date(self, day: date, today: date) -> str:
        text = self.date_form.format(day=day.day, month=_MONTHS.split()[day.month - 1])
        is_plain = day.year == today.year and (day - today).days <= _NEAR_DAYS
        return text if is_plain else f"{text} {day.year}"

    def writes(self, text: str) -> str:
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
            ends_with_a_stop=dice.chance(0.7),
            spells_numbers=dice.chance(0.4),
            date_form=dice.pick(_DATE_FORMS),
            mention="@" if dice.chance(0.25) else "",
            opener=opener,
            closer=dice.pick(names["closers"]) if dice.chance(0.5) else "",
            wordiness=dice.pick((0.0, 0.0, 0.05, 0.1, 0.3)),
        )
        for name, opener in zip(dice.shuffled(names["people"])[: dice.between(9, 14)], openers, strict=False)
    ]


def without_article(name: str) -> str:
    return re.sub(r"^(?:an?|the|our) ", "", name)
