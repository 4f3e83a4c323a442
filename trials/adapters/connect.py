"""Makes each service's adapter from its settings."""

from collections.abc import Mapping, Sequence
from typing import Literal

from trials.adapters.calls import Reviewer, Worker
from trials.core.memory.interface import Memory, Turn
from trials.core.memory.methods.bm25 import SentenceBm25Memory
from trials.core.runs.settings import Chat, MemorySettings, ReviewerSettings, Service


def worker(settings: Chat) -> Worker:
    from trials.adapters.models.chat import ChatWorker

    return ChatWorker(settings)


def memory(settings: MemorySettings, already_added: Mapping[str, Sequence[Turn]]) -> Memory:
    return hindsight(settings, "low") if settings.kind == "hindsight" else SentenceBm25Memory(already_added)


def hindsight(settings: Service, budget: Literal["low", "mid"]) -> Memory:
    from trials.adapters.memories.hindsight import HindsightMemory

    return HindsightMemory(settings, budget)


def http(settings: Service) -> Memory:
    from trials.adapters.memories.http import HttpMemory

    return HttpMemory(settings)


def reviewer(settings: ReviewerSettings) -> Reviewer:
    if settings.kind == "jev":
        from trials.adapters.reviewers.jev import JevReviewer

        return JevReviewer(settings)
    from trials.adapters.reviewers.llm import LlmReviewer

    return LlmReviewer(settings)
