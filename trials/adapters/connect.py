"""Makes each service's adapter from its settings."""

from collections.abc import Callable

from trials.adapters.calls import Memory, Reviewer, Worker
from trials.core.runs import protocol


def worker(settings: protocol.Chat) -> Worker:
    from trials.adapters.models.chat import ChatWorker

    return ChatWorker(settings)


def memory(settings: protocol.Memory, text_of: Callable[[str], str]) -> Memory:
    if settings.kind == "hindsight":
        from trials.adapters.memories.hindsight import HindsightMemory

        return HindsightMemory(settings)
    from trials.adapters.builtin_memory import BuiltinMemory

    return BuiltinMemory(text_of)


def reviewer(settings: protocol.Reviewer) -> Reviewer:
    if settings.kind == "jev":
        from trials.adapters.reviewers.jev import JevReviewer

        return JevReviewer(settings)
    from trials.adapters.reviewers.llm import LlmReviewer

    return LlmReviewer(settings)
