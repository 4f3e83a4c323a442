"""Orders exchanges into one chat, in which several conversations go on at once."""

from collections import deque
from collections.abc import Iterable, Iterator

from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.threads.lines import Exchange, Line


def woven(dice: Dice, exchanges: Iterable[Exchange]) -> Iterator[Line]:
    by_day: dict[int, list[Exchange]] = {}
    for exchange in dice.shuffled(exchanges):
        by_day.setdefault(exchange.first.day, []).append(exchange)
    for day in sorted(by_day):
        yield from _one_day(deque(by_day[day]))


def _one_day(waiting: deque[Exchange]) -> Iterator[Line]:
    """Nobody asks anything while a question is open, so a reply has only one question that it could answer."""
    held_back = deque[Exchange]()
    # Each exchange that awaits its response, with the place in the day at which that is due.
    begun: list[tuple[int, Exchange]] = []
    place = 0
    while waiting or held_back or begun:
        is_question_open = any(exchange.is_question for _, exchange in begun)
        while is_question_open and waiting and waiting[0].is_question:
            held_back.append(waiting.popleft())
        source = waiting if is_question_open or not held_back else held_back
        due = [entry for entry in begun if entry[0] <= place or not source]
        if due:
            entry = max(due, key=lambda entry: entry[1].is_question)
            begun.remove(entry)
            yield entry[1].lines[-1]
        else:
            exchange = source.popleft()
            if exchange.response:
                begun.append((place + 1 + exchange.gap, exchange))
            yield exchange.first
        place += 1
