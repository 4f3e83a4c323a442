"""A suite of conversations, as a run freezes it: its cases, and a hash in place of each conversation's turns."""

from typing import Literal

from trials.core.formats.text import Value

MAX_ALTERNATIVES = 50

Benchmark = Literal["locomo", "longmemeval"]
# How F1 compares two answers: whole, by their comma-separated parts, or not at all, for a rubric.
Scoring = Literal["whole", "parts", "none"]


class Conversation(Value, frozen=True):
    id: str
    # Of its turns' speakers, dates and texts, which is all that a memory gets. They are stored under it.
    hash: str
    turns: int
    words: int


class Case(Value, frozen=True, kw_only=True):
    """An `expected` of null means that the conversation does not hold the answer."""

    id: str
    conversation: str
    # Cases that share it are not independent.
    cluster: str
    question: str
    expected: str | None
    category: str | None = None
    date: str | None = None
    time: str | None = None
    # The positions of the turns that hold the answer, from 0.
    evidence: tuple[int, ...] = ()
    scoring: Scoring = "whole"
    # Other answers that are just as right.
    also_accepted: tuple[str, ...] = ()


class Origin(Value, frozen=True, kw_only=True):
    """The file that the suite was read from."""

    benchmark: Benchmark | None = None
    licence: str | None = None
    sha256: str
    # How often each slip was mended or each oddity met, by what the report calls it.
    repairs: dict[str, int] = {}


class Errata(Value, frozen=True):
    sha256: str
    # The ids of the cases whose answers it disputes.
    disputed: tuple[str, ...]
    # How many more it says have the right answer and the wrong evidence.
    wrong_citations: int


class ConversationSuite(Value, frozen=True, kw_only=True):
    format: Literal["revbench-recall"]
    version: Literal[2]
    name: str
    origin: Origin
    errata: Errata | None = None
    # In the order in which a report lists them.
    categories: tuple[str, ...]
    conversations: tuple[Conversation, ...]
    cases: tuple[Case, ...]

    @property
    def hashes(self) -> dict[str, str]:
        """Of each conversation, by its id."""
        return {conversation.id: conversation.hash for conversation in self.conversations}
