"""The built-in arms. Those that need NumPy, SciPy or the tracker import them when they are first used."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from trials.core.errors import InputError
from trials.core.memory.arm import CEILING, MECHANISM_NOT_TESTED, Arm, ArmError, fill, queried_records
from trials.core.memory.history import Message, PublicHistory, cache_last_result, decision_record
from trials.core.memory.packet import Packet, packet_at, positions_of, word_counts

_WORD = re.compile(r"[^\W_]+")
# A table for bytes.translate that leaves letters and digits, and turns all else into spaces.
_SPACES_FOR_PUNCTUATION = re.sub(rb"[\W_]", b" ", bytes(range(256)))


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, in their own case."""
    if text.isascii():
        # The same words as the pattern finds, in a quarter of the time.
        spaced = text.encode().translate(_SPACES_FOR_PUNCTUATION)
        return spaced.decode().split()
    return _WORD.findall(text)


def words_of(text: str) -> list[str]:
    return split_words(text.lower())


def content_words(text: str) -> list[str]:
    ignored = stop_words()
    return [word for word in words_of(text) if word not in ignored]


@cache
def stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN

    return frozenset(STOPWORDS_EN)


class Recent(Arm):
    """Keeps the latest messages, as a context window does."""

    name = "recent"
    title = "Recent messages"

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, reversed(range(len(public.messages))), word_cap)


class DecisionLedger(Arm):
    """Keeps the counting records of the queried projects."""

    name = "decision_ledger"
    title = "Decision ledger"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        counting = [p for p in queried_records(public) if public.messages[p].counts(public.cutoff)]
        return fill(public, counting, word_cap)


class SummaryRecent(Arm):
    """Gives three quarters of the cap to the queried projects' records, and the rest to the latest messages."""

    name = "summary_recent"
    title = "Summary and recent messages"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        summary = fill(public, queried_records(public), word_cap * 3 // 4)
        return fill(public, reversed(range(len(public.messages))), word_cap, kept=summary)


class LatestPerPremise(Arm):
    """For each project and each premise, keeps the newest standing note and the withdrawals after it."""

    name = "latest_per_premise"
    title = "Latest note on each premise"
    styles = ("labelled",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, _wanted(public), word_cap)


@cache_last_result
def _wanted(public: PublicHistory) -> list[int]:
    counting = public.counting_records()
    policies = {key: record for key, record in counting.items() if record.type == "policy"}
    projects = [decision.project for decision in public.decisions]
    decisions = filter(None, (decision_record(counting, project) for project in projects))
    wanted = [*reversed(policies), *(decision.id or "" for decision in decisions)]
    for project in projects:
        notes = {key: record for key, record in counting.items() if record.type == "note" and project in record.scope}
        names = (_name_of(premise, policy) for policy in policies.values() for premise in policy.premises)
        wanted += _since_the_newest_standing(notes, names)
    return positions_of(public, wanted)


def _name_of(premise: str, policy: Message) -> list[str]:
    """The last two words before its id in the policy's text."""
    before, found, _ = policy.text.partition(premise)
    return content_words(before if found else premise)[-2:]


def _since_the_newest_standing(notes: Mapping[str, Message], names: Iterable[list[str]]) -> Iterator[str]:
    """For each premise's name. A note that holds another's id is taken to withdraw it."""
    words = {key: set(words_of(note.text)) for key, note in notes.items()}
    withdrawn_by = {
        named: key for key, note in notes.items() for named in notes.keys() & set(re.findall(r"[\w-]+", note.text))
    }
    for name in names:
        # The word before a name of one word is no part of it, and then no note has both.
        about = [key for key in notes if words[key].issuperset(name)]
        about = about or [key for key in notes if words[key].issuperset(name[-1:])]
        for key in reversed(about):
            if key in withdrawn_by:
                yield withdrawn_by[key]
            elif key not in withdrawn_by.values():
                yield key
                break


class NoMemory(Arm):
    name = "no_memory"
    title = "No memory"

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(0)


class FullHistory(Arm):
    name = "full_history"
    title = "Full history"
    capped = False

    def select(self, public: PublicHistory, word_cap: int) -> range:
        return range(len(public.messages))


class NeededOnly(Arm):
    """What a perfect memory would keep. Its packets are made from the key, in `tasks.revision.sealed_packets`."""

    name = "needed_only"
    title = "Needed records"
    label = CEILING
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> range:
        raise InputError(f"{self.name} is made from the key, so it cannot be built from a public part alone.")


class Bm25(Arm):
    """Keeps the messages that share the most telling words with the question, headers included."""

    name = "bm25"
    title = "Keyword search"

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, best_matches(public), word_cap)


def best_matches(public: PublicHistory) -> list[int]:
    from trials.core.memory.methods import tokens  # NumPy stays out of start-up.

    return tokens.best_first(public)


class NearestFull(Arm):
    """Keeps the messages nearest to the question by cosine."""

    name = "nn_full"
    title = "Similarity retrieval"
    projected = False

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, self.ranking(public), word_cap)

    def ranking(self, public: PublicHistory) -> list[int]:
        from trials.core.memory.methods import vectors  # NumPy stays out of start-up.

        return (vectors.nearest_when_projected if self.projected else vectors.nearest_first)(public)


class NearestProjected(NearestFull):
    """The same, after a fixed random projection to 64 dimensions."""

    name = "nn_projected"
    title = "Projected retrieval"
    projected = True


READOUTS = "revbench.readouts"

# Takes the public part and `nn_projected`'s ranking of its positions, and returns positions, best first.
Readout = Callable[[PublicHistory, list[int]], Iterable[int]]


class HmeHybrid(NearestProjected):
    """`nn_projected` plus a field readout. None ships, and without one the two give the same packets."""

    name = "hme_hybrid"
    title = "HME hybrid"
    label = MECHANISM_NOT_TESTED

    @property
    def version(self) -> str:  # type: ignore[override]
        readouts = (f"{found.name}-{found.dist.version if found.dist else 0}" for found in installed_readouts())
        return "+".join([str(NearestProjected.version), *readouts])

    def ranking(self, public: PublicHistory) -> list[int]:
        nearest = super().ranking(public)
        found = installed_readouts()
        if len(found) > 1:
            raise ArmError(f"hme_hybrid takes one readout, and {', '.join(one.name for one in found)} are installed.")
        if not found:
            return nearest
        try:
            readout: Readout = found[0].load()
            wanted = list(readout(public, list(nearest)))
        except Exception as error:
            raise ArmError(f"The readout {found[0].name} failed: {type(error).__name__}: {error}") from error
        if not set(wanted) <= set(nearest):
            raise ArmError(f"The readout {found[0].name} returned something that is no message's position.")
        return wanted

    def label_for(self, public: PublicHistory, word_cap: int, packet: Packet) -> str | None:
        plain = fill(public, super().ranking(public), word_cap)
        return self.label if packet == packet_at(public, plain) else None


@cache
def installed_readouts() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=READOUTS))


class KeywordTracker(Arm):
    """Keeps the policy, the decisions and the newest standing note on each of the policy's conditions."""

    name = "keyword_tracker"
    title = "Keyword tracker"
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        from trials.core.memory.methods.tracker.ranking import ranked_groups  # The tracker stays out of start-up.

        if not public.decisions:
            # A conversation has no policy to follow, which leaves the newest turns that share a word with the question.
            return fill(public, sorted(best_matches(public), reverse=True), word_cap)
        words = word_counts(public.messages)
        kept: set[int] = set()
        room = word_cap
        for group in ranked_groups(public):
            # A group is kept whole or not at all, since a reply says nothing without its question.
            cost = sum(words[position] for position in group - kept)
            if cost <= room:
                kept.update(group)
                room -= cost
        return kept
