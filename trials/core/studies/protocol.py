"""A study's protocol, which is all that is fixed before the first answer, and the qualification round."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from trials.core.errors import Fault, InputError, is_plain, quoted
from trials.core.formats import jsontext
from trials.core.formats.text import Name, Text
from trials.core.memory.arm import arm_faults
from trials.core.memory.history import Style
from trials.core.memory.packet import DEFAULT_WORD_CAP, MAX_WORD_CAP
from trials.core.memory.search import AGENT, ONLY_MODELS_SEARCH, Search
from trials.core.stats.values import Gate, gate_faults
from trials.core.studies.recruitment import DISCLOSURE, Recruitment, recruitment_faults
from trials.core.tasks.revision.metrics import ERROR_MEANINGS, GATE_METRICS, PAIR_CORRECT
from trials.core.tasks.revision.task import RevisionProtocol

_SLUG_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"
MAX_READERS = 10_000
ASSUMED_GAIN = 0.1

# A reader qualifies with TO_PASS fully right answers out of PER_ATTEMPT, in any one of ATTEMPTS attempts.
ATTEMPTS = 2
PER_ATTEMPT = 3
TO_PASS = 2


class Round(NamedTuple):
    """The trials of the qualification round."""

    arm: str
    # Each attempt has one history for each action.
    histories: tuple[str, ...]


ROUNDS: dict[Style, Round] = {
    "labelled": Round(
        "decision_ledger", ("alder-se-1", "alder-we-1", "alder-cc-2", "harbor-we-2", "harbor-vt-1", "kiln-we-2")
    ),
    "thread": Round(
        "needed_only", ("first-se-1", "first-vt-2", "first-we-1", "second-we-1", "second-cc-1", "second-se-2")
    ),
}


def outcome(primaries: Sequence[int]) -> Literal["passed", "failed", "unfinished"]:
    """Return a reader's standing in the qualification round, from the `primary` scores of their answers, in order."""
    finished = [
        primaries[start : start + PER_ATTEMPT] for start in range(0, len(primaries) - PER_ATTEMPT + 1, PER_ATTEMPT)
    ]
    if any(sum(attempt) >= TO_PASS for attempt in finished):
        return "passed"
    return "failed" if len(finished) == ATTEMPTS else "unfinished"


class StudyProtocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A blind study with people as readers."""

    slug: str
    corpus: str
    arms: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=50)]
    question: Text = ""
    readers: Annotated[int, msgspec.Meta(ge=1, le=MAX_READERS)] | None = None
    overlap: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    trials_per_reader: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | None = None
    word_cap: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORD_CAP)] = DEFAULT_WORD_CAP
    exclude: Literal["pair", "family"] = "pair"
    feedback: Literal["after_close", "immediate"] = "after_close"
    seed: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    gates: Annotated[tuple[Gate, ...], msgspec.Meta(max_length=50)] = ()
    consent: Text = ""
    consent_version: Name = "1"
    qualification: bool = False
    completion_code: Annotated[str, msgspec.Meta(max_length=200)] = ""
    invite_days: Annotated[int, msgspec.Meta(ge=1, le=365)] = 30
    # True if the readers are scripts. Every page and export then says so.
    simulated: bool = False
    recruitment: Recruitment | None = None
    # Count the signs that a reader had help from a program.
    integrity: bool = False
    # The true difference that the plan's power assumes.
    assumed_gain: Annotated[float, msgspec.Meta(ge=0, le=1)] = ASSUMED_GAIN
    # By default, the checklist on threads.
    search: Search | None = None

    @property
    def consent_text(self) -> str:
        """All that a reader must agree to. If it is empty, they are not asked."""
        return "\n\n".join(filter(None, (self.consent, DISCLOSURE if self.integrity else "")))

    @property
    def why_no_way_back(self) -> str | None:
        """The message to show if recruited readers could not return to their platform, or None."""
        if self.recruitment is None or self.recruitment.completed_url or self.completion_code:
            return None
        return (
            "People who finish would have no way back to the platform. "
            "Give the address to send them to, or a completion code."
        )


def check_protocol(protocol: StudyProtocol) -> None:
    if faults := list(_faults(protocol)):
        raise InputError("The protocol was refused.", faults)


def _faults(protocol: StudyProtocol) -> Iterator[Fault]:
    if not re.fullmatch(_SLUG_PATTERN, protocol.slug):
        yield Fault("slug", f"{quoted(protocol.slug)} must be up to 60 letters, digits, hyphens and underscores.")
    for field in ("question", "consent", "consent_version", "completion_code"):
        if not is_plain(getattr(protocol, field)):
            yield Fault(field, "it holds a NUL or a lone surrogate.")
    if protocol.recruitment:
        yield from recruitment_faults(protocol.recruitment)
    if protocol.recruitment and protocol.feedback == "immediate":
        yield Fault(
            "feedback", "it cannot be immediate with recruitment, since anyone with the link could collect the keys."
        )
    yield from arm_faults(protocol.arms)
    yield from gate_faults(protocol.gates, protocol.arms, GATE_METRICS, ERROR_MEANINGS)


def study_protocol(document: Any) -> StudyProtocol:
    protocol = jsontext.convert(_with_integrity_on_top(document), StudyProtocol)
    check_protocol(protocol)
    for index in (index for index, gate in enumerate(protocol.gates) if gate.metric == PAIR_CORRECT):
        cause = f"no person reads both histories of a pair, so use action_only for {PAIR_CORRECT}."
        raise InputError("The protocol was refused.", [Fault(f"gates[{index}]", cause)])
    if protocol.search == AGENT:
        raise InputError("The protocol was refused.", [Fault("search", ONLY_MODELS_SEARCH)])
    return protocol


def _with_integrity_on_top(document: Any) -> Any:
    """Move `integrity` out of [recruitment], where it lands if it is added at the end of a TOML file."""
    match document:
        case {"recruitment": {"integrity": integrity, **recruitment}} if "integrity" not in document:
            return {**document, "recruitment": recruitment, "integrity": integrity}
    return document


def study_of_run(run: RevisionProtocol, slug: str) -> StudyProtocol:
    """Return the protocol of the study that stores a run's answers."""
    return StudyProtocol(
        slug, run.corpus, run.arms, overlap=run.repeats, word_cap=run.word_cap, gates=run.gates, search=run.search
    )


def fitted_to(style: Style, protocol: StudyProtocol) -> StudyProtocol:
    """Adapt a protocol to its corpus. A family's histories share their threads, so nobody may read two of them."""
    return msgspec.structs.replace(protocol, exclude="family") if style == "thread" else protocol
