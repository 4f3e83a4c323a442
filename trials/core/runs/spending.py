"""What calls cost. Only the model and the reviewer have prices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import ceil
from typing import Self

import msgspec
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.runs.protocol import RunProtocol
from trials.core.runs.settings import SERVICE_NAMES, Chat, Price
from trials.core.runs.trace import SERVICE_OF, Call

WAYS = ("input_tokens", "output_tokens")
# For English text. It is used only where no server has said how many tokens there are.
CHARACTERS_A_TOKEN = 4

# By service, and then by one of `WAYS`.
Tokens = Mapping[str, Mapping[str, int]]


class Pricing(msgspec.Struct, frozen=True):
    """A run's prices and its limit as they now stand. Its frozen protocol has them as they first stood."""

    # By service.
    prices: dict[str, Price] = {}
    max_cost: float | None = None
    changes: tuple[str, ...] = ()

    def cost_of(self, tokens: Tokens) -> float:
        total = 0.0
        for service, price in self.prices.items():
            used = tokens.get(service, {})
            total += used.get("input_tokens", 0) * price.input + used.get("output_tokens", 0) * price.output
        return total / 1_000_000

    def cost_of_calls(self, calls: Iterable[Call]) -> float | None:
        """None without a price, or if a priced service did not report its tokens."""
        priced = [call for call in calls if SERVICE_OF[call.stage] in self.prices]
        tokens = reported_tokens(priced)
        return self.cost_of(tokens) if self.prices and tokens is not None else None

    def changed_to(self, other: "Pricing") -> Self:
        return replace(self, prices=other.prices, max_cost=other.max_cost, changes=(*self.changes, *self._to(other)))

    def _to(self, other: "Pricing") -> Iterator[str]:
        for service in self.prices | other.prices:
            before = self.prices.get(service)
            after = other.prices.get(service)
            if before != after:
                yield f"the {SERVICE_NAMES[service]}'s price went from {_in_words(before)} to {_in_words(after)}"
        if self.max_cost != other.max_cost:
            yield f"max_cost went from {self.max_cost or 'none'} to {other.max_cost or 'none'}"


def pricing_of(protocol: RunProtocol) -> Pricing:
    services = protocol.services().items()
    prices = {key: service.price for key, service in services if isinstance(service, Chat) and service.price}
    return Pricing(prices, protocol.max_cost)


def reported_tokens(calls: Iterable[Call]) -> Tokens | None:
    """None if a reply came without its counts."""
    answered = _answered(calls)
    is_known = all(way in call.reply["usage"] for call in answered for way in WAYS)
    return tokens_to_pay_for(answered) if is_known else None


def tokens_to_pay_for(calls: Iterable[Call], so_far: Tokens | None = None) -> Tokens:
    """A count that a server left out is estimated, so that a limit holds even then."""
    tokens = {service: Counter(used) for service, used in (so_far or {}).items()}
    for call in _answered(calls):
        used = tokens.setdefault(SERVICE_OF[call.stage], Counter())
        usage = call.reply["usage"]
        for way, content in zip(WAYS, (call.request, call.reply), strict=True):
            used[way] += usage[way] if way in usage else ceil(len(jsontext.encode(content)) / CHARACTERS_A_TOKEN)
    return tokens


def _answered(calls: Iterable[Call]) -> list[Call]:
    return [call for call in calls if call.stage != "recall" and call.reply is not None]


def _in_words(price: Price | None) -> str:
    return f"{price.input:g} in and {price.output:g} out" if price else "none"
