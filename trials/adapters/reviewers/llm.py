"""A reviewer that asks a chat model Jev's question. Its probabilities are self-reported, and never shown as Jev's."""

import math
import re
from collections.abc import Mapping
from typing import Any, get_args

from msgspec.structs import asdict

from trials.adapters.chat import ChatModel
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.text import unwrap
from trials.core.runs.calling import Choice, Completion, Exchange, ReviewQuestion, Verdict
from trials.core.runs.settings import ReviewerSettings
from trials.core.runs.trace import is_cut_off

_CHOICES: tuple[Choice, ...] = get_args(Choice)
_FLAT_OBJECT = re.compile(r"\{[^{}]*\}")
_SCHEMA = {
    "type": "object",
    "properties": {choice: {"type": "number"} for choice in _CHOICES},
    "required": list(_CHOICES),
    "additionalProperties": False,
}


class LlmReviewer:
    def __init__(self, settings: ReviewerSettings, proxy: str | None) -> None:
        self._chat = ChatModel(settings, proxy)
        self.learned = self._chat.learned

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion, exchange: Exchange) -> Verdict:
        criteria = (f"- {choice}: {meaning}" for choice, meaning in question.criteria.items())
        system = "\n".join([question.instructions, *criteria, question.reply_form])
        messages = [{"role": "system", "content": system}, {"role": "user", "content": jsontext.pretty(state)}]
        reply = self._chat.complete(messages, _SCHEMA, exchange)
        probabilities = _probabilities(reply)
        choice: Choice = max(_CHOICES, key=probabilities.__getitem__) if probabilities else "review"
        # This is Jev's own formula, so that one threshold means the same for both reviewers.
        chance = 1 / len(_CHOICES)
        confidence = round((probabilities.get(choice, chance) - chance) / (1 - chance), 9)
        shared = {name: value for name, value in asdict(reply).items() if name in Verdict.__struct_fields__}
        return Verdict(choice, confidence, probabilities, **shared)


def _probabilities(reply: Completion) -> dict[str, float]:
    """Return the probabilities of the reply's last verdict, which may have prose around it. Empty if it has none."""
    text = unwrap(reply.text)
    if reply.refusal or "<think>" in text:
        return {}
    # In a reply that was cut off, an object within prose may be one that the reviewer was only considering.
    candidates = [text] if is_cut_off(reply.finish_reason) else _FLAT_OBJECT.findall(text)
    return next(filter(None, map(_normalised, reversed(candidates))), {})


def _normalised(candidate: str) -> dict[str, float]:
    """Parse a JSON verdict, and scale its weights to add up to one. Return an empty dict if it is invalid."""
    try:
        stated = jsontext.loads(candidate)
    except InputError:
        return {}
    weights = [stated.get(choice, 0) for choice in _CHOICES] if isinstance(stated, dict) else []
    if not all(type(weight) in (int, float) and weight >= 0 for weight in weights) or not 0 < sum(weights) < math.inf:
        return {}
    return {choice: weight / sum(weights) for choice, weight in zip(_CHOICES, weights, strict=True)}
