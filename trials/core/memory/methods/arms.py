"""The built-in arms. Those that need NumPy, SciPy or the tracker import them when they are first used."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from trials.core.errors import InputError
from trials.core.memory.arm import CEILING, MECHANISM_NOT_TESTED, Arm, ArmError, RankingArm, fill, queried_records
from trials.core.memory.history import Message, PublicHistory, cache_last_result, decision_record
from trials.core.memory.packet import Packet, positions_by_id, positions_of, word_counts

_WORD = re.compile(r"[^\W_]+")
# A `bytes.translate` table that turns everything but letters and digits into spaces.
_SPACES_FOR_PUNCTUATION = re.sub(rb"[\W_]", b" ", bytes(range(256)))

_READOUT_GROUP = "revbench.readouts"
# How many messages `grep` gives on each side of an id.
_NEIGHBOURS = 5

# A readout takes the public part and `nn_projected`'s ranking of its positions, and returns positions, best first.
_Readout = Callable[[PublicHistory, list[int]], Iterable[int]]


def split_words(text: str) -> list[str]:
    """Split text into runs of letters and digits, keeping their case."""
    if text.isascii():
        # This finds the same words as `_WORD`, in a quarter of the time.
        spaced = text.encode().translate(_SPACES_FOR_PUNCTUATION)
        return spaced.decode().split()
    return _WORD.findall(text)


def words_of(text: str) -> list[str]:
    return split_words(text.lower())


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
    """Keeps the queried projects' records that count at the cutoff."""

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
        return fill(public, _latest_records(public), word_cap)


@cache_last_result
def _latest_records(public: PublicHistory) -> list[int]:
    counting = public.counting_records()
    policies = {key: record for key, record in counting.items() if record.type == "policy"}
    projects = [decision.project for decision in public.decisions]
    decisions = filter(None, (decision_record(counting, project) for project in projects))
    wanted = [*reversed(policies), *(decision.id or "" for decision in decisions)]
    for project in projects:
        notes = {key: record for key, record in counting.items() if record.type == "note" and project in record.scope}
        names = (_premise_name(premise, policy) for policy in policies.values() for premise in policy.premises)
        wanted += _latest_notes(notes, names)
    return positions_of(public, wanted)


def _premise_name(premise: str, policy: Message) -> list[str]:
    """Return the last two content words before the premise's id in the policy's text."""
    before, found, _ = policy.text.partition(premise)
    words = words_of(before if found else premise)
    return [word for word in words if word not in stop_words()][-2:]


def _latest_notes(notes: Mapping[str, Message], names: Iterable[list[str]]) -> Iterator[str]:
    """Yield, for each premise name, the ids of the newest standing note and of the withdrawals of newer notes.

    A note that mentions another note's id is assumed to withdraw it.
    """
    words = {key: set(words_of(note.text)) for key, note in notes.items()}
    withdrawn_by = {
        named: key for key, note in notes.items() for named in notes.keys() & set(re.findall(r"[\w-]+", note.text))
    }
    for name in names:
        # If the real name is one word, no note has both words, so fall back to the last.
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
    """Keeps what a perfect memory would. `tasks.revision.sealed_packets` builds its packets from the key."""

    name = "needed_only"
    title = "Needed records"
    label = CEILING
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> range:
        raise InputError(f"{self.name} is made from the key, so it cannot be built from a public part alone.")


class Bm25(RankingArm):
    """Keeps the messages that best match the question by BM25, headers included."""

    name = "bm25"
    title = "Keyword search"

    def ranking(self, public: PublicHistory) -> Sequence[int]:
        return best_matches(public)


def best_matches(public: PublicHistory) -> Sequence[int]:
    from trials.core.memory.methods import tokens  # NumPy stays out of start-up.

    return tokens.best_first(public)


class Grep(RankingArm):
    """Keeps the messages that hold all the query's words, newest first. An id gives its message and the neighbours."""

    name = "grep"
    title = "Search of the raw log"
    styles = ("thread",)

    def ranking(self, public: PublicHistory) -> Sequence[int]:
        ids = positions_by_id(public.messages)
        named = public.question.strip().strip("[]")
        if (at := ids.get(named, ids.get(named.upper()))) is not None:
            around = range(max(0, at - _NEIGHBOURS), min(len(public.messages), at + _NEIGHBOURS + 1))
            return sorted(around, key=lambda position: abs(position - at))
        from trials.core.memory.methods import tokens  # NumPy stays out of start-up.

        return tokens.holding_every_word(public)


class NearestFull(RankingArm):
    """Keeps the messages nearest to the question by cosine."""

    name = "nn_full"
    title = "Similarity retrieval"
    projected = False

    def ranking(self, public: PublicHistory) -> Sequence[int]:
        from trials.core.memory.methods import vectors  # NumPy stays out of start-up.

        return (vectors.nearest_when_projected if self.projected else vectors.nearest_first)(public)


class NearestProjected(NearestFull):
    """Like `nn_full`, after a fixed random projection to 64 dimensions."""

    name = "nn_projected"
    title = "Projected retrieval"
    projected = True


class HmeHybrid(NearestProjected):
    """`nn_projected`, reordered by an installed plug-in (a readout). With none, the two give the same packets."""

    name = "hme_hybrid"
    title = "HME hybrid"
    label = MECHANISM_NOT_TESTED

    @property
    def version(self) -> str:  # type: ignore[override]
        readouts = (f"{found.name}-{found.dist.version if found.dist else 0}" for found in installed_readouts())
        return "+".join([str(NearestProjected.version), *readouts])

    def ranking(self, public: PublicHistory) -> Sequence[int]:
        nearest = super().ranking(public)
        found = installed_readouts()
        if len(found) > 1:
            raise ArmError(f"hme_hybrid takes one readout, and {', '.join(one.name for one in found)} are installed.")
        if not found:
            return nearest
        try:
            readout: _Readout = found[0].load()
            wanted = list(readout(public, list(nearest)))
        except Exception as error:
            raise ArmError(f"The readout {found[0].name} failed: {type(error).__name__}: {error}") from error
        if not set(wanted) <= set(nearest):
            raise ArmError(f"The readout {found[0].name} returned something that is no message's position.")
        return wanted

    def label_for(self, public: PublicHistory, word_cap: int, packet: Packet) -> str | None:
        if not installed_readouts():
            return self.label
        plain = NearestProjected().searching(self.search).packet_for(public, word_cap)
        return self.label if packet.messages == plain.messages else None


@cache
def installed_readouts() -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=_READOUT_GROUP))


class KeywordTracker(Arm):
    """Keeps the policy, the decisions and the newest standing note on each of the policy's conditions."""

    name = "keyword_tracker"
    title = "Keyword tracker"
    styles = ("thread",)

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        from trials.core.memory.methods.tracker.ranking import ranked_groups  # The tracker stays out of start-up.

        if not public.decisions:
            # A conversation has no policy, so keep the newest turns that share a word with the question.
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
