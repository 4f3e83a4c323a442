"""Puts facts and rules into words. A record's text and its sealed facts are made from the same values."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from trials.core.memory.history import Message
from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.domains import Domain, phrases
from trials.core.tasks.revision.generator.policies import Policy, Premise
from trials.core.tasks.revision.key import Condition, FactValue

_SMALL_TALK_DRAWS = 3000
_BLANK = re.compile(r"\{(\w+)\}")


class Voice:
    def __init__(self, dice: Dice, domain: Domain) -> None:
        self._dice = dice
        self._domain = domain
        self._book = phrases()
        self._choices = self._book.blanks | {"thing": domain.things, "place": domain.places, "policy": (domain.policy,)}

    def line(self, name: str, **given: object) -> str:
        text = self._fill(self._book.lines[name], given)
        return text[0].upper() + text[1:]

    def statement(self, project: str, premise: Premise, value: FactValue, **given: object) -> str:
        """A clause that states one fact."""
        given |= {"project": project, "noun": premise.noun, "value": _amount(premise, value)}
        return self._fill(self._book.statements[_kind(premise, value)], given)

    def roster(self, premise: Premise, members: Sequence[str]) -> str:
        forms = self._book.statements["roster" if members else "roster_empty"]
        return self._fill(forms, {"noun": premise.noun, "value": joined(members)})

    def withdrawal(self, record: str, project: str, premise: Premise, time: int, *, early: bool) -> str:
        noun = {"need": "the need for ", "asset": "having "}.get(premise.kind, "the ") + premise.noun
        form = "early_withdrawal" if early else "withdrawal"
        return self.line(form, record=record, project=project, noun=noun, id=premise.id, time=time)

    def policy(self, policy: Policy) -> str:
        premises = {premise.id: premise for premise in policy.premises}

        def clause(condition: Condition) -> str:
            premise = premises[condition.premise]
            value = condition.value
            form = self._book.conditions[_kind(premise, value) if isinstance(value, bool) else condition.op]
            return form.format(noun=premise.noun, id=premise.id, value=_amount(premise, value))

        rules = (
            self.line("rule" if r.when else "otherwise", option=r.option, conditions=joined(list(map(clause, r.when))))
            for r in policy.rules
        )
        return self.line("policy", rules=" ".join(rules))

    def _fill(self, forms: Sequence[str], given: Mapping[str, object]) -> str:
        form = self._dice.pick(forms)
        drawn = {name: self._dice.pick(self._choices[name]) for name in _BLANK.findall(form) if name not in given}
        return form.format(**drawn, **given)


@cache
def small_talk(domain: Domain) -> list[Message]:
    """Drawn once and shared, which keeps a large corpus small in memory."""
    voice = Voice(Dice("small talk", domain.policy), domain)
    drawn = [voice.line("chatter") for _ in range(_SMALL_TALK_DRAWS)]
    return [Message(type="chatter", text=text) for text in dict.fromkeys(drawn)]


def joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def _kind(premise: Premise, value: FactValue) -> str:
    return f"{premise.kind}_{str(value).lower()}" if isinstance(value, bool) else premise.kind


def _amount(premise: Premise, value: FactValue) -> str:
    return f"{value} {premise.unit}".strip()
