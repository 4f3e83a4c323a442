"""Generated policies: their shapes, how they are evaluated, and how a labelled history phrases facts and rules."""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from trials.core.formats.tables import listed
from trials.core.memory.history import Message
from trials.core.tasks.revision.corpus import Condition, FactValue, Operator, Rule
from trials.core.tasks.revision.generator.domains import Dice, Domain, phrases

Values = Mapping[str, FactValue | None]

# A rule is "conditions: option", and a bare option is the otherwise rule. No two rules of a shape can both hold.
# A and B are true or false, N and M are numbers with operands 0 and 1, and C is a category with values 0 to 2.
SHAPES = (
    "A N<0: 1 | 0",
    "A: 1 | !A N>=0: 2 | 0",
    "A B: 1 | A !B: 2 | 0",
    "A N<=0 M>0: 1 | 0",
    "A N>=0 N<=1: 1 | A N>1: 2 | 0",
    "A C=0: 1 | !A C=1: 2 | 0",
    "!A C!=0: 1 | 0",
    "A N>0: 0 | A N<=0: 1 | !A: 2",
    "A B N<0 C=0: 1 | !A !B: 2 | 0",
    "C=0 A: 1 | C=1 N>=0: 2 | C=2 N<0: 3 | 0",
    "N<0 A: 1 | N>=0 M<=0: 2 | 0",
    "A N>0 M>=0: 1 | !A B M<0: 2 | 0",
    "C=0: 1 | C!=0 A N>0: 2 | 0",
    "A B: 0 | A !B: 1 | !A N<0: 2 | !A N>=0: 3",
)

_CONDITION = re.compile(r"(?P<negated>!?)(?P<slot>\w)(?:(?P<sign>[<>!=]+)(?P<index>\d))?")
_SIGNS: dict[str, Operator] = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_BLANK = re.compile(r"\{(\w+)\}")
_SMALL_TALK_DRAWS = 3000


class Premise(NamedTuple):
    id: str
    kind: str
    noun: str
    # The values that a note may state. For a number they lie on each threshold and on both sides of it.
    values: tuple[FactValue, ...] = (False, True)
    # The values that a rule may compare it with.
    operands: tuple[FactValue, ...] = ()
    unit: str = ""


class Policy(NamedTuple):
    rules: tuple[Rule, ...]
    premises: tuple[Premise, ...]
    # The premise in slot A, which is the test of a `we` pair and the list of an `se` pair.
    switch: Premise

    @property
    def options(self) -> list[str]:
        return sorted({rule.option for rule in self.rules})

    def ruling(self, values: Values) -> tuple[str | None, list[str]]:
        """Return the option that the values give (None to defer), and the ids of the decisive premises."""
        open_rules = [
            rule
            for rule in self.rules
            if rule.when
            and all(values[c.premise] is None or getattr(operator, c.op)(values[c.premise], c.value) for c in rule.when)
        ]
        if not open_rules:
            return self.rules[-1].option, [premise.id for premise in self.premises if values[premise.id] is not None]
        tested = list(dict.fromkeys(condition.premise for rule in open_rules for condition in rule.when))
        # Rules exclude each other, so only one is left open once every premise that they test is known.
        return (None if any(values[name] is None for name in tested) else open_rules[0].option), tested

    def option_for(self, values: Values) -> str | None:
        return self.ruling(values)[0]


def draw_policy(dice: Dice, domain: Domain, shape: str, kind: str) -> Policy:
    slots = _slots(dice, domain, kind, shape)
    return policy_of(shape, slots, dice.shuffled(domain.options))


def policy_of(shape: str, slots: Mapping[str, Premise], options: Sequence[str]) -> Policy:
    """Build a policy from a shape in the notation of `SHAPES`, and the premise that fills each slot."""
    rules = []
    for text in shape.split(" | "):
        conditions, _, option = text.rpartition(": ")
        rules.append(Rule(tuple(_condition(word, slots) for word in conditions.split()), options[int(option)]))
    tested = {condition.premise for rule in rules for condition in rule.when}
    return Policy(tuple(rules), tuple(sorted(p for p in slots.values() if p.id in tested)), slots["A"])


def _slots(dice: Dice, domain: Domain, kind: str, shape: str) -> dict[str, Premise]:
    def flag(name: str) -> Premise:
        premise_id, noun = getattr(domain, name)
        return Premise(premise_id, name, noun)

    def number(slot: str, premise_id: str, noun: str, unit: str, step: int) -> Premise:
        low = dice.between(4, 9)
        banded = re.search(f"{slot}[<>=]+1", shape)
        values = tuple(step * n for n in range(low - 2, low + (6 if banded else 3)))
        return Premise(premise_id, "number", noun, values, (step * low, step * (low + 3)), unit)

    first, second = dice.shuffled(["need", "asset"])
    one, other = dice.shuffled(domain.numbers)
    category_id, category, labels = domain.category
    return {
        "A": flag({"we": "test", "se": "roster"}.get(kind, first)),
        "B": flag(second),
        "N": number("N", *one),
        "M": number("M", *other),
        "C": Premise(category_id, "category", category, labels, tuple(dice.shuffled(labels))),
    }


def _condition(word: str, slots: Mapping[str, Premise]) -> Condition:
    parts = _CONDITION.fullmatch(word)
    assert parts is not None
    premise = slots[parts["slot"]]
    if parts["sign"] is None:
        return Condition(premise.id, "eq", not parts["negated"])
    return Condition(premise.id, _SIGNS[parts["sign"]], premise.operands[int(parts["index"])])


class Voice:
    """Phrases facts and rules. A record's text and its sealed facts are made from the same values."""

    def __init__(self, dice: Dice, domain: Domain) -> None:
        self._dice = dice
        self._domain = domain
        self._book = phrases()
        self._choices = self._book.blanks | {"thing": domain.things, "place": domain.places, "policy": (domain.policy,)}

    def line(self, name: str, **given: object) -> str:
        text = self._fill(self._book.lines[name], given)
        return text[0].upper() + text[1:]

    def statement(self, project: str, premise: Premise, value: FactValue, **given: object) -> str:
        """Return a clause that states one fact."""
        given |= {"project": project, "noun": premise.noun, "value": _amount(premise, value)}
        return self._fill(self._book.statements[_phrase_key(premise, value)], given)

    def roster(self, premise: Premise, members: Sequence[str]) -> str:
        forms = self._book.statements["roster" if members else "roster_empty"]
        return self._fill(forms, {"noun": premise.noun, "value": listed(members)})

    def withdrawal(self, record: str, project: str, premise: Premise, time: int, *, early: bool) -> str:
        noun = {"need": "the need for ", "asset": "having "}.get(premise.kind, "the ") + premise.noun
        form = "early_withdrawal" if early else "withdrawal"
        return self.line(form, record=record, project=project, noun=noun, id=premise.id, time=time)

    def policy(self, policy: Policy) -> str:
        premises = {premise.id: premise for premise in policy.premises}

        def clause(condition: Condition) -> str:
            premise = premises[condition.premise]
            value = condition.value
            form = self._book.conditions[_phrase_key(premise, value) if isinstance(value, bool) else condition.op]
            return form.format(noun=premise.noun, id=premise.id, value=_amount(premise, value))

        rules = (
            self.line("rule" if r.when else "otherwise", option=r.option, conditions=listed(list(map(clause, r.when))))
            for r in policy.rules
        )
        return self.line("policy", rules=" ".join(rules))

    def _fill(self, forms: Sequence[str], given: Mapping[str, object]) -> str:
        form = self._dice.pick(forms)
        drawn = {name: self._dice.pick(self._choices[name]) for name in _BLANK.findall(form) if name not in given}
        return form.format(**drawn, **given)


@cache
def small_talk(domain: Domain) -> list[Message]:
    """Return the domain's pool of chatter. Histories share these messages, to limit memory use."""
    voice = Voice(Dice("small talk", domain.policy), domain)
    drawn = [voice.line("chatter") for _ in range(_SMALL_TALK_DRAWS)]
    return [Message(type="chatter", text=text) for text in dict.fromkeys(drawn)]


def _phrase_key(premise: Premise, value: FactValue) -> str:
    return f"{premise.kind}_{str(value).lower()}" if isinstance(value, bool) else premise.kind


def _amount(premise: Premise, value: FactValue) -> str:
    return f"{value} {premise.unit}".strip()
