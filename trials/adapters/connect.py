"""Makes each service's adapter from its settings."""

from collections.abc import Iterable
from typing import Any

from trials.core.formats import jsontext
from trials.core.memory.interface import Memory
from trials.core.runs.calling import Clients, Reviewer
from trials.core.runs.memory_kinds import MemorySettings
from trials.core.runs.protocol import Condition
from trials.core.runs.settings import HOSTED_JEV, MODEL, Chat, ReviewerSettings, Service


def clients(conditions: Iterable[Condition]) -> dict[str, Clients]:
    """By condition. Conditions that state a service alike share its client."""
    from trials.adapters.calls import proxy_for, without_password

    made: dict[bytes, Any] = {}
    by_condition = {}
    for condition in conditions:
        own: dict[str, Any] = {}
        proxies = {}
        for key, settings in condition.services().items():
            address = settings.base_url or (HOSTED_JEV if key == "reviewer" else None)
            if proxy := proxy_for(address) if address else None:
                proxies[key] = without_password(proxy)
            if (stated := jsontext.encode(settings)) not in made:
                made[stated] = _client(settings, proxy)
            own[key] = made[stated]
        by_condition[condition.name] = Clients(own[MODEL], own.get("memory"), own.get("reviewer"), proxies)
    return by_condition


def _client(settings: Service, proxy: str | None) -> object:
    from trials.adapters.chat import ChatModel

    if isinstance(settings, MemorySettings):
        return _memory(settings, proxy)
    if isinstance(settings, ReviewerSettings):
        return _reviewer(settings, proxy)
    assert isinstance(settings, Chat)
    return ChatModel(settings, proxy)


def _memory(settings: MemorySettings, proxy: str | None) -> Memory:
    """One that each trial searches."""
    if settings.kind == "hindsight":
        from trials.adapters.memories.hindsight import HindsightMemory

        return HindsightMemory(settings, proxy)
    from trials.core.memory.methods.passages import PassageMemory

    return PassageMemory()


def _reviewer(settings: ReviewerSettings, proxy: str | None) -> Reviewer:
    if settings.kind == "jev":
        from trials.adapters.reviewers.jev import JevReviewer

        return JevReviewer(settings, proxy)
    from trials.adapters.reviewers.llm import LlmReviewer

    return LlmReviewer(settings, proxy)
