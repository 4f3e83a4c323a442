"""A chat model asked Jev's question. Its probabilities are its own say-so, and it is never reported as Jev."""

import math
from collections.abc import Mapping
from typing import Any, get_args

from trials.adapters.models.chat import ChatModel
from trials.core.errors import InputError
from trials.core.formats import jsontext
from trials.core.formats.wrapping import unwrap
from trials.core.runs.clients import Choice, ReviewQuestion, Verdict
from trials.core.runs.settings import ReviewerSettings

_CHOICES: tuple[Choice, ...] = get_args(Choice)
_SCHEMA = {
    "type": "object",
    "properties": {choice: {"type": "number"} for choice in _CHOICES},
    "required": list(_CHOICES),
    "additionalProperties": False,
}


class LlmReviewer:
    def __init__(self, settings: ReviewerSettings) -> None:
        self._chat = ChatModel(settings)

    def judge(self, state: Mapping[str, Any], question: ReviewQuestion) -> Verdict:
        criteria = (f"- {choice}: {meaning}" for choice, meaning in question.criteria.items())
        system = "\n".join([question.instructions, *criteria, question.reply_form])
        messages = [{"role": "system", "content": system}, {"role": "user", "content": jsontext.pretty(state)}]
        reply = self._chat.complete(messages, _SCHEMA)
        probabilities = _probabilities(reply.text)
        choice: Choice = max(_CHOICES, key=probabilities.__getitem__) if probabilities else "review"
        # The formula of Jev's makers, so that one threshold means the same for both reviewers.
        chance = 1 / len(_CHOICES)
        confidence = round((probabilities.get(choice, chance) - chance) / (1 - chance), 9)
        return Verdict(choice, confidence, probabilities, reply.model, reply.request_id, reply.usage, reply.text)


def _probabilities(text: str) -> dict[str, float]:
    """Scaled to add up to one. Empty if the reply gives none that can be used."""
    try:
        stated = jsontext.loads(unwrap(text))
    except InputError:
        return {}
    weights = [stated.get(choice, 0) for choice in _CHOICES] if isinstance(stated, dict) else []
    if not all(type(weight) in (int, float) and weight >= 0 for weight in weights) or not 0 < sum(weights) < math.inf:
        return {}
    return {choice: weight / sum(weights) for choice, weight in zip(_CHOICES, weights, strict=True)}
