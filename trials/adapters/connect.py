"""Makes each service's adapter from its settings."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Literal, assert_never

from trials.core.memory.in_process import InProcess
from trials.core.memory.interface import Memory, Turn
from trials.core.memory.methods.bm25 import SentenceBm25Memory
from trials.core.runs.clients import Clients, Reviewer
from trials.core.runs.conditions import Condition
from trials.core.runs.settings import MemorySettings, ReviewerSettings, Service


def clients(conditions: Iterable[Condition], spaces: Mapping[str, Sequence[Turn]]) -> dict[str, Clients]:
    """By condition. Conditions that state a service alike share its client."""
    from trials.adapters.models.chat import ChatModel

    model = cache(ChatModel)
    memory = cache(partial(_memory, spaces=spaces))
    reviewer = cache(_reviewer)
    return {
        condition.name: Clients(
            model(condition.model),
            memory(condition.searched) if condition.searched else None,
            reviewer(condition.reviewer) if condition.reviewer else None,
        )
        for condition in conditions
    }


def _memory(settings: MemorySettings, spaces: Mapping[str, Sequence[Turn]]) -> Memory:
    match settings.kind:
        case "builtin":
            return InProcess(SentenceBm25Memory(), spaces)
        case "hindsight":
            return hindsight(settings, "low")
    assert_never(settings.kind)


def hindsight(settings: Service, budget: Literal["low", "mid"]) -> Memory:
    from trials.adapters.memories.hindsight import HindsightMemory

    return HindsightMemory(settings, budget)


def http(settings: Service) -> Memory:
    from trials.adapters.memories.http import HttpMemory

    return HttpMemory(settings)


def _reviewer(settings: ReviewerSettings) -> Reviewer:
    if settings.kind == "jev":
        from trials.adapters.reviewers.jev import JevReviewer

        return JevReviewer(settings)
    from trials.adapters.reviewers.llm import LlmReviewer

    return LlmReviewer(settings)
