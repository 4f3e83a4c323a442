"""A thread's policies: their rules, and their names in the thread."""

import re
from typing import NamedTuple

from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.policies import Policy, Premise, policy_of
from trials.core.tasks.revision.generator.threads.settings import PolicyWords, PremiseWords

# By the slots that a policy's premises fill. The notation is that of `policies.SHAPES`.
_SHAPES = {
    "AN": ("A N<0: 1 | !A: 2 | 0", "A: 1 | !A N>=0: 2 | 0", "A N>0: 0 | A N<=0: 1 | !A: 2", "!A N>0: 1 | 0"),
    "ANC": ("C=0: 1 | C!=0 A N>0: 2 | 0", "A C=0: 1 | !A N<0: 2 | 0", "C=0 A: 1 | C=1 N>=0: 2 | 0"),
    "ABN": ("A B: 1 | !A N<=0: 2 | 0", "!A: 0 | A B: 1 | A !B N>0: 2 | 0", "A N>=0: 1 | !A !B: 2 | 0"),
}
_SLOT_OF = {"number": "N", "category": "C"}


class Rulebook(NamedTuple):
    name: str
    policy: Policy
    # Both are by id.
    options: dict[str, str]
    words: dict[str, PremiseWords]


def draw_rulebook(dice: Dice, words: PolicyWords) -> Rulebook:
    slots: dict[str, Premise] = {}
    for premise in words.premises:
        slots[_SLOT_OF.get(premise.kind, "B" if "A" in slots else "A")] = _premise(dice, premise)
    options = {_id_for("O", name): name for name in dice.shuffled(words.options)}
    policy = policy_of(dice.pick(_SHAPES["".join(slots)]), slots, list(options))
    return Rulebook(
        name=words.name,
        policy=policy,
        options={option: options[option] for option in policy.options},
        words={_id_for("P", premise.names[0]): premise for premise in words.premises},
    )


def _premise(dice: Dice, words: PremiseWords) -> Premise:
    premise = Premise(_id_for("P", words.names[0]), words.kind, words.names[0])
    if words.kind == "category":
        return premise._replace(values=words.values, operands=tuple(dice.shuffled(words.values)))
    if words.kind == "number":
        threshold = dice.between(6, 10)
        values = tuple(words.step * steps for steps in range(threshold - 4, threshold + 5))
        return premise._replace(values=values, operands=(words.step * threshold,), unit=words.unit)
    return premise


def _id_for(prefix: str, name: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"^(?:an?|the) |'", "", name.lower()))
    return "_".join([prefix, *words]).upper()
