"""Take each family through its rewording and the three checks.

The work is a function of the source and the replies so far. So it resumes by going through the stored replies again,
and is the same whether they come from a server or from a file.
"""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from trials.core.errors import InputError, RefusalError, quoted
from trials.core.formats.tables import counted
from trials.core.formats.text import check_name
from trials.core.memory.history import Message, Thread
from trials.core.memory.packet import DEFAULT_WORD_CAP, packet_of, word_count
from trials.core.runs.spending import Pricing, Tokens, added
from trials.core.tasks.revision.checks.preflight import content_findings, pair_findings
from trials.core.tasks.revision.corpus import Background, Corpus, History, Reworded, by_pair, by_thread
from trials.core.tasks.revision.instructions import AUTHORED, GENERATED, REWORDED
from trials.core.tasks.revision.rewording import requests
from trials.core.tasks.revision.rewording.requests import Claim, Models, Request, Role
from trials.core.tasks.revision.rewording.rules import Rules
from trials.core.tasks.revision.sealed_packets import needed_ids
from trials.core.tasks.revision.solver import why_unscorable

T = TypeVar("T")
# It yields requests, and is sent their replies in the same order.
_Steps = Generator[list[Request], list[str], T]

_MOST_TRIES = 4
# The share of a corpus's families, and of a family's messages, that may be dropped.
_MOST_DROPPED = 0.2
_STRETCH = 40
_READ_AT_ONCE = 10
# A reply comes at most this many messages after its question.
_REPLY_WITHIN = 8
_DRIFTED = "keep exactly what it says, of which project, from when, and how sure it is"


class RewordingError(RefusalError):
    """The work has stopped without a corpus. The message says why, and whether it can go on."""


class _DroppedError(Exception):
    """The family is dropped, for this reason."""


def _in_groups(items: Iterable[T], size: int) -> list[list[T]]:
    rest = iter(items)
    return list(iter(lambda: list(islice(rest, size)), []))


class _Family:
    def __init__(self, histories: Sequence[History], models: Models, background: Background | None) -> None:
        self._histories = histories
        self._models = models
        self._threads = [on_one[0].public.messages for on_one in by_thread(histories)]
        # The ids of the messages without which some key would not hold.
        self._essential = frozenset[str]().union(*(history.sealed.labelled_with_context() for history in histories))
        self.messages = [
            message
            for message in dict.fromkeys(chain.from_iterable(self._threads))
            if message.id in self._essential or not (background and background.holds(message.id or ""))
        ]
        # The wordings that have failed no check so far.
        self.texts: dict[Message, str] = {}
        self.tries = Counter[Message]()
        self._advice: dict[Message, str] = {}
        self.dropped_ids = set[str | None]()
        self.untested = 0
        self.outcome: list[History] | _DroppedError | None = None
        self.waiting: list[Request] = []
        self._steps = self._reword()

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self._histories, self.messages)

    def advance(self, replies: dict[str, str]) -> None:
        """Go on as far as the replies allow."""
        try:
            while self.outcome is None and all(request.id in replies for request in self.waiting):
                given = [replies[request.id] for request in self.waiting]
                self.waiting = self._steps.send(given) if given else next(self._steps)
        except StopIteration as end:
            self.outcome, self.waiting = end.value, []
        except _DroppedError as reason:
            self.outcome, self.waiting = reason, []

    def first_requests(self) -> Iterator[Request]:
        """Yield what would be asked if nothing failed, with the original's words in place of the new ones."""
        yield from (request for request, _ in self._to_write())
        yield from (request for request, _ in self._to_read(self._claims(), lambda claim: claim))
        yield from (requests.to_answer(self._models, history) for history in self._histories)

    def _reword(self) -> _Steps[list[History]]:
        claims = self._claims()
        # For each reworded claim that has been read, how the reading differs from the label.
        faults: dict[Claim, str | None] = {}
        while True:
            if asked := self._to_write():
                self._take_texts(asked, (yield [request for request, _ in asked]))
            elif not self._shorten():
                unread = {
                    claim: history for claim, history in claims.items() if claim.reworded(self.texts) not in faults
                }
                reading = self._to_read(unread, lambda claim: claim.reworded(self.texts))
                replies = (yield [request for request, _ in reading]) if reading else []
                for (_, group), reply in zip(reading, replies, strict=True):
                    found = requests.readings_in(reply)
                    faults |= {claim: claim.fault_in(found.get(str(place))) for place, claim in enumerate(group, 1)}
                if not self._refuse_drifted({claim: faults[claim.reworded(self.texts)] for claim in claims}):
                    return (yield from self._answer(self._reworded_histories()))

    def _claims(self) -> dict[Claim, History]:
        return {claim: history for history in self._histories for claim in requests.claims_of(history)}

    def _to_write(self) -> list[tuple[Request, list[Message]]]:
        """Ask for each message that lacks a wording. Two versions of one message never go in one request."""
        due = [one for one in self.messages if one not in self.texts and one.id not in self.dropped_ids]
        versions: dict[str | None, list[Message]] = {}
        for message in due:
            versions.setdefault(message.id, []).append(message)
        asked = []
        for place in range(max(map(len, versions.values()), default=0)):
            for group in _in_groups((own[place] for own in versions.values() if place < len(own)), _STRETCH):
                failed = (one for one in group if one in self._advice)
                advice = [
                    f"- {quoted(one.id or '')}, try {self.tries[one] + 1}: {self._advice[one]}." for one in failed
                ]
                request = requests.to_write(self._models, group, advice, may_paraphrase=self._rules.may_paraphrase)
                asked.append((request, group))
        return asked

    def _take_texts(self, asked: list[tuple[Request, list[Message]]], replies: list[str]) -> None:
        for (_, group), reply in zip(asked, replies, strict=True):
            written = requests.texts_in(reply)
            for message in group:
                self.tries[message] += 1
                self.texts[message] = text = written.get(message.id or "", "")
                if not text:
                    self._refuse(message, "give it in the JSON that is asked for", "the writer gave no usable text")
                elif advice := self._rules.fault_in(message, text):
                    self._refuse(message, advice, f'it broke the rule "{advice}"')

    def _refuse(self, message: Message, advice: str, reason: str) -> None:
        self.texts.pop(message, None)
        self._advice[message] = advice
        if self.tries[message] < _MOST_TRIES:
            return
        if message.id in self._essential:
            raise _DroppedError(f"a labelled message failed {_MOST_TRIES} times, and at the last {reason}")
        self.dropped_ids |= {message.id, *self._replies_to(message)}
        if len(self.dropped_ids) > _MOST_DROPPED * len(self.messages):
            raise _DroppedError(f"over a fifth of its messages failed {_MOST_TRIES} times, and in the last {reason}")

    def _replies_to(self, message: Message) -> set[str | None]:
        """Return the unlabelled messages that may answer this one. Left alone, they might seem to answer another."""
        if "?" not in message.text:
            return set()
        place = self.messages.index(message) + 1
        later = [one for one in self.messages[place : place + _REPLY_WITHIN] if one.date == message.date]
        naming = [one for one in later if (message.speaker or "") in one.text]
        return {one.id for one in (*later[:1], *naming[:1])} - self._essential

    def _shorten(self) -> bool:
        """Refuse the wordings by which a history's needs have outgrown the usual cap. Return whether there are any."""
        grown = []
        for history in self._histories:
            needed = packet_of(history.public, needed_ids(history)).messages
            growth = {one: word_count(replace(one, text=self.texts[one])) - word_count(one) for one in needed}
            if sum(growth.values()) > max(0, DEFAULT_WORD_CAP - sum(map(word_count, needed))):
                grown += [message for message, more in growth.items() if more > 0]
        for message in dict.fromkeys(grown):
            self._refuse(message, "use no more words than the original", "what a history needs outgrew 512 words")
        return bool(grown)

    def _to_read(
        self, claims: dict[Claim, History], shown: Callable[[Claim], Claim]
    ) -> list[tuple[Request, list[Claim]]]:
        """Group the claims by their policy, which gives the answer form."""
        by_policy: dict[tuple[str, frozenset[str]], tuple[History, list[Claim]]] = {}
        for claim, history in claims.items():
            by_policy.setdefault((history.sealed.policy, history.public.projects), (history, []))[1].append(
                shown(claim)
            )
        groups = ((history, group) for history, own in by_policy.values() for group in _in_groups(own, _READ_AT_ONCE))
        return [(requests.to_read(self._models, history, group), group) for history, group in groups]

    def _refuse_drifted(self, faults: dict[Claim, str | None]) -> bool:
        """Refuse each misread message, and any of its context that no other reading has borne out."""
        borne_out = {message for claim, fault in faults.items() if not fault for message in claim.context}
        for claim, fault in faults.items():
            for message in (claim.message, *(one for one in claim.context if one not in borne_out)) if fault else ():
                self._refuse(message, _DRIFTED, str(fault))
        return any(faults.values())

    def _reworded_histories(self) -> list[History]:
        new = {message: replace(message, text=text) for message, text in self.texts.items()}
        paraphrased = {message for message, text in self.texts.items() if self._rules.paraphrases(message, text)}
        histories = {}
        for on_one in by_thread(self._histories):
            before = on_one[0].public.records()
            thread = Thread(new.get(one, one) for one in before.values() if one.id not in self.dropped_ids)
            for history in on_one:
                labels = tuple(
                    replace(label, obstacles=tuple(dict.fromkeys((*label.obstacles, "paraphrase"))))
                    if before[label.id] in paraphrased
                    else label
                    for label in history.sealed.records
                )
                public, sealed = replace(history.public, messages=thread), replace(history.sealed, records=labels)
                histories[history.id] = replace(history, public=public, sealed=sealed)
        return [histories[history.id] for history in self._histories]

    def _answer(self, reworded: list[History]) -> _Steps[list[History]]:
        """Have the checker answer each history, and the original of any that it gets wrong."""
        for reason in _preflight_faults(reworded):
            raise _DroppedError(f"it would fail preflight, since {reason}")
        replies = yield [requests.to_answer(self._models, history) for history in reworded]
        answered = zip(self._histories, reworded, replies, strict=True)
        if missed := [old for old, new, reply in answered if not requests.has_right_actions(new, reply)]:
            replies = yield [requests.to_answer(self._models, history) for history in missed]
            if any(map(requests.has_right_actions, missed, replies)):
                raise _DroppedError("the checker answered a history rightly in the original, and not once reworded")
        self.untested = len(missed)
        return reworded


def _preflight_faults(histories: Sequence[History]) -> Iterator[str]:
    yield from filter(None, map(why_unscorable, histories))
    yield from (finding.reason for history in histories for finding in content_findings(history))
    yield from (finding.reason for pair in by_pair(histories).values() for finding in pair_findings(pair))


class Reply(Struct, frozen=True):
    """A finished call. One that failed has no text, and is kept for its cost."""

    request: str
    role: Role
    text: str | None
    tokens: dict[str, int]


def require_rewordable(style: str, is_reworded: bool) -> None:
    if style != "thread":
        raise InputError("Only a corpus of threads can be reworded.")
    if is_reworded:
        raise InputError("This corpus has been reworded already. Reword its source, so that drift cannot add up.")


class Rewording:
    """The rewording of one corpus. `replies` are those that it has had, and `keep` stores each new one."""

    def __init__(
        self, source: Corpus, name: str, models: Models, replies: Iterable[Reply], keep: Callable[[Reply], object]
    ) -> None:
        require_rewordable(source.style, source.origin.reworded is not None)
        check_name(name)
        for reason in _preflight_faults(source.histories):
            raise InputError(f"The corpus fails preflight, since {reason}. Mend that first.")
        self.models = models
        self.pricing = Pricing({role: one.price for role, one in models.by_role.items() if one.price}, models.max_cost)
        self.tokens: Tokens = {}
        self._source = source
        self._name = name
        self._keep = keep
        self._texts: dict[str, str] = {}
        for reply in replies:
            self._count(reply)
        by_family: dict[str, list[History]] = {}
        for history in source.histories:
            by_family.setdefault(history.family, []).append(history)
        self._families = [_Family(own, models, source.origin.background) for own in by_family.values()]
        self._dropped = 0
        self.messages = sum(len(family.messages) for family in self._families)

    def record(self, reply: Reply) -> None:
        self._keep(reply)
        self._count(reply)

    def _count(self, reply: Reply) -> None:
        self.tokens = added(self.tokens, {reply.role: reply.tokens})
        if reply.text is not None:
            self._texts.setdefault(reply.request, reply.text)

    def has_reply_to(self, request_id: str) -> bool:
        return request_id in self._texts

    @property
    def messages_done(self) -> int:
        return sum(len(family.messages if family.outcome else family.texts) for family in self._families)

    def pending(self) -> Iterator[Request]:
        """Yield the requests that await a reply, the first family's first. There are none once too many have gone."""
        for family in (family for family in self._families if family.outcome is None):
            family.advance(self._texts)
            self._dropped += isinstance(family.outcome, _DroppedError)
            if self._has_failed():
                return
            yield from (request for request in family.waiting if request.id not in self._texts)

    def estimate(self) -> tuple[Counter[Role], Tokens]:
        """Return the calls and the tokens of the whole work, by role, if no message needs another try."""
        calls = Counter[Role]()
        tokens: Tokens = {}
        for request in chain.from_iterable(family.first_requests() for family in self._families):
            calls[request.role] += 1
            tokens = added(tokens, {request.role: request.likely_tokens})
        return calls, tokens

    def reasons_for_dropping(self) -> list[str]:
        reasons = Counter(str(one.outcome) for one in self._families if isinstance(one.outcome, _DroppedError))
        return [f"{counted(count, 'family')}: {reason}." for reason, count in reasons.most_common()]

    def _has_failed(self) -> bool:
        return self._dropped > _MOST_DROPPED * len(self._families)

    def _kept(self) -> list[_Family]:
        return [family for family in self._families if isinstance(family.outcome, list)]

    def corpus(self) -> Corpus:
        """Return the result, once nothing is pending. Raise `RewordingError` if too many families were dropped."""
        if self._has_failed():
            summary = f"Over a fifth of the {len(self._families):,} families were dropped, so there is no corpus."
            advice = "Try a more capable writer or checker, or a plainer style."
            raise RewordingError("\n  ".join([f"{summary} {advice}", *self.reasons_for_dropping()]))
        assert all(family.outcome for family in self._families)
        kept = self._kept()
        source = self._source
        done = Reworded(
            writer=self.models.writer.shown_name,
            checker=self.models.checker.shown_name,
            source=source.content_hash(),
            families=len(kept),
            dropped_families=self._dropped,
            messages=sum(1 for _ in self.pairs()),
            retried_messages=sum(one.tries[message] > 1 for one in kept for message, _ in _kept_texts(one)),
            dropped_messages=sum(len(family.dropped_ids) for family in kept),
            untested_histories=sum(family.untested for family in kept),
            style=self.models.style,
        )
        histories = tuple(one for family in kept if isinstance(family.outcome, list) for one in family.outcome)
        # Any other status warns of something that still holds, such as public keys.
        status = REWORDED if source.status in (GENERATED, AUTHORED) else source.status
        return Corpus(self._name, status, histories, replace(source.origin, reworded=done))

    def pairs(self) -> Iterator[tuple[Message, str]]:
        """Yield each message that was reworded and kept, with its new text."""
        return chain.from_iterable(map(_kept_texts, self._kept()))


def _kept_texts(family: _Family) -> Iterator[tuple[Message, str]]:
    return (pair for pair in family.texts.items() if pair[0].id not in family.dropped_ids)
