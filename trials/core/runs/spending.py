"""Token counts and their cost. A cost that is only partly known is reported as unknown, never as a total."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import ceil, inf
from threading import Lock
from typing import Self

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.formats.tables import Money
from trials.core.memory.effort import MODEL_PART
from trials.core.runs.calling import StoppedError
from trials.core.runs.frozen import Frozen
from trials.core.runs.settings import SERVICE_NAMES, Chat, Price
from trials.core.runs.trace import SERVICE_OF, Call

TOKEN_KEYS = ("input_tokens", "output_tokens")
# The key that counts calls whose tokens were not reported.
UNREPORTED = "unreported_calls"
# A rough figure for English, used only when a server reports no count.
CHARACTERS_PER_TOKEN = 4

# Counts by service, and then by one of `TOKEN_KEYS` or `UNREPORTED`.
Tokens = Mapping[str, Mapping[str, float]]

# The name used for the memory that the recall modes search, which has none of its own.
SEARCHED = "memory"
_MEMORIES = "memories."


def service_of(memory: str, part: str) -> str:
    """Return the service key of a memory's part, such as "memories.mine" or "memories.mine.embedder"."""
    return _MEMORIES + memory + ("" if part == MODEL_PART else f".{part}")


def service_name(service: str) -> str:
    memory, _, part = service.removeprefix(_MEMORIES).partition(".")
    if part:
        return f"{part} of {memory}"
    return SERVICE_NAMES.get(service) or ("memory" if memory == SEARCHED else f"memory {memory}")


class Pricing(msgspec.Struct, frozen=True):
    """A run's current prices and cost limit. Its frozen protocol has the original ones."""

    # By service.
    prices: dict[str, Price] = {}
    max_cost: float | None = None
    changes: tuple[str, ...] = ()

    def cost_of(self, tokens: Tokens) -> float:
        """Return the cost as far as it is known or can be estimated. This is what counts toward `max_cost`."""
        total = 0.0
        for service, price in self.prices.items():
            used = tokens.get(service, {})
            total += used.get("input_tokens", 0) * price.input + used.get("output_tokens", 0) * price.output
        return total / 1_000_000

    def unknown_in(self, tokens: Tokens) -> list[str]:
        """List the services whose cost is unknown, because they lack a price or did not report their tokens."""
        return [
            service
            for service, used in tokens.items()
            if self.prices.get(service) != Price(0, 0)
            and (used.get(UNREPORTED) or (service not in self.prices and any(used.values())))
        ]

    def whole_cost_of(self, tokens: Tokens) -> float | None:
        return None if not self.prices or self.unknown_in(tokens) else self.cost_of(tokens)

    def changed_to(self, other: "Pricing") -> Self:
        changes = (*self.changes, *self._changes_to(other))
        return replace(self, prices=other.prices, max_cost=other.max_cost, changes=changes)

    def _changes_to(self, other: "Pricing") -> Iterator[str]:
        for service in self.prices | other.prices:
            before = self.prices.get(service)
            after = other.prices.get(service)
            if before != after:
                yield f"the {service_name(service)}'s price went from {_format_price(before)} to {_format_price(after)}"
        if self.max_cost != other.max_cost:
            yield f"max_cost went from {self.max_cost or 'none'} to {other.max_cost or 'none'}"


class Spent(msgspec.Struct, frozen=True):
    """What one or more runs cost, counting every call."""

    # None if any part is unknown.
    total: float | None
    known: float
    # The services whose cost is not known.
    unknown: list[str]

    def __str__(self) -> str:
        if self.total is not None:
            return str(Money(self.total))
        lacking = " and the ".join(map(service_name, self.unknown))
        return f"unknown, for want of a price or of tokens from the {lacking}. The rest is {Money(self.known)}"


def spent_on(priced: Iterable[tuple[Pricing, Tokens]]) -> Spent:
    known = 0.0
    unknown: dict[str, None] = {}
    for pricing, tokens in priced:
        known += pricing.cost_of(tokens)
        unknown |= dict.fromkeys(pricing.unknown_in(tokens))
    return Spent(None if unknown else known, known, list(unknown))


def pricing_of(frozen: Frozen) -> Pricing:
    services = frozen.protocol.services().items()
    prices = {key: service.price for key, service in services if isinstance(service, Chat) and service.price}
    return Pricing(prices | frozen.memory_prices, frozen.protocol.max_cost)


def usage_of(call: Call) -> Counter[str]:
    """Count a call's tokens, including those of failed attempts. A count that the server left out is estimated."""
    used = Counter(call.check_usage)
    for failure in call.failures:
        used.update(failure.usage)
    if call.reply is not None:
        usage = call.reply["usage"]
        for key, content in zip(TOKEN_KEYS, (call.request, call.reply), strict=True):
            used[key] += usage[key] if key in usage else ceil(_size(content) / CHARACTERS_PER_TOKEN)
        used.update([UNREPORTED] * any(key not in usage for key in TOKEN_KEYS))
    return used


def _size(content: object) -> int:
    """Return the bytes of a request or a reply. A searching model's later requests are traced only by hash and size."""
    match content:
        case {"sha256": _, "bytes": int(size)}:
            return size
    return len(jsontext.encode(content))


def tokens_to_pay_for(calls: Iterable[Call]) -> Tokens:
    """Sum the tokens of the model's and the reviewer's calls, by service."""
    return added(*({SERVICE_OF[call.stage]: usage_of(call)} for call in calls if call.stage != "recall"))


def added(*several: Tokens) -> Tokens:
    total: dict[str, dict[str, float]] = {}
    for tokens in several:
        for service, used in tokens.items():
            own = total.setdefault(service, {})
            own.update({key: own.get(key, 0) + count for key, count in used.items()})
    return total


def scaled(tokens: Tokens, factor: float) -> Tokens:
    return {service: {key: count * factor for key, count in used.items()} for service, used in tokens.items()}


def of_memory(memory: str, by_part: Tokens) -> Tokens:
    return {service_of(memory, part): used for part, used in by_part.items()}


class OverBudgetError(StoppedError):
    """A memory was about to make a call after its run had reached `max_cost`."""


class Account:
    """Counts what a memory spends as it goes, so that it stops at `max_cost` in the middle of a space."""

    def __init__(self, memory: str = "", pricing: Pricing | None = None, allowance: float = inf) -> None:
        self._memory = memory
        self._pricing = pricing or Pricing()
        self._allowance = allowance
        self._untaken: Tokens = {}
        self._lock = Lock()

    def require_funds(self) -> None:
        if self._allowance <= 0:
            raise OverBudgetError

    def charge(self, by_part: Tokens) -> None:
        tokens = of_memory(self._memory, by_part)
        with self._lock:
            self._untaken = added(self._untaken, tokens)
            self._allowance -= self._pricing.cost_of(tokens)

    def take(self) -> Tokens:
        """Return the tokens charged since the last call, and reset them."""
        with self._lock:
            tokens, self._untaken = self._untaken, {}
        return tokens


def _format_price(price: Price | None) -> str:
    return f"{price.input:g} in and {price.output:g} out" if price else "none"
