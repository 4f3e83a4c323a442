"""The preflight checks of a corpus, and the types of their results. A finding names a history, but never its key."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from trials.core.formats import jsontext
from trials.core.memory.arm import Arm
from trials.core.memory.built_in import build_packet, describe
from trials.core.memory.history import ThreadHistory, decode_public
from trials.core.memory.packet import Packet, packet_of
from trials.core.tasks.revision.corpus import History, divergence
from trials.core.tasks.revision.sealed_packets import rests_on_the_key

CHECKS = {
    "key_matches_solver": "Each stated key agrees with the solver",
    "pair_differs_once": "A pair differs in one message and in its target action",
    "control_retains": "The control keeps its option",
    "packets_within_cap": "Every capped packet is within the word cap",
    "packets_ignore_sealed": "Packets are the same when built again without the sealed part",
    "no_answer_in_notes": "No note names the option that the target must move to",
}
# Knowing that a history fails one of these checks reveals part of its key.
TELLING_CHECKS = ("control_retains", "no_answer_in_notes")


class ErrorCount(Struct):
    count: int
    of: int


class CheckVerdict(Struct):
    check: str
    passed: bool
    detail: str
    histories: list[str]
    accuracy: float | UnsetType | None = UNSET
    binding: bool | UnsetType = UNSET

    @property
    def is_a_measurement(self) -> bool:
        return self.accuracy is not UNSET


class SupportPoint(Struct):
    at: int
    support_in_packet: int


class OracleRow(Struct):
    arm: str
    label: str | None
    histories: int
    # Both are None for an arm in a memory's own words, which the oracle cannot read.
    grounded: int | None
    support_in_packet: int | None
    errors: dict[str, ErrorCount]
    lost: dict[str, ErrorCount]
    by_word_cap: list[SupportPoint]
    by_length: list[SupportPoint]
    # The mean over histories.
    evidence_share: float | None = None
    # The evidence share over every source that a memory names. None unless it names more than fit the cap.
    claimed_share: float | None = None
    # For threads: how many of the needed records with each obstacle the packets hold, with their context.
    kept_by_obstacle: dict[str, ErrorCount] = {}


class BaselineRow(Struct):
    name: str
    histories: int
    grounded: int
    action_only: int
    errors: dict[str, ErrorCount]


class Checks(Struct):
    status: str
    stale: bool
    word_cap: int
    histories: int
    unscorable: list[str]
    preflight: list[CheckVerdict]
    oracle: list[OracleRow]
    baselines: list[BaselineRow]
    limits: list[str]

    @property
    def failed(self) -> list[str]:
        return [row.check for row in self.preflight if not row.passed]


class Finding(Struct, frozen=True):
    check: str
    history: str
    reason: str


def content_findings(history: History) -> Iterator[Finding]:
    sealed = history.sealed
    if sealed.key[sealed.control].action != "RETAIN":
        yield Finding("control_retains", history.id, "the control is not keyed RETAIN")
    option = sealed.target_key.selected_option_id
    if sealed.target_key.action == "REVISE" and option:
        public = history.public
        names = [option, public.options[option]] if isinstance(public, ThreadHistory) else [option]
        notes = [record.id or "" for record in history.labelled.messages if record.type == "note"]
        texts = [message.text for message in packet_of(public, notes).messages]
        if any(any(map(_as_whole_words(name).search, texts)) for name in names if name.replace("_", " ").split()):
            yield Finding("no_answer_in_notes", history.id, "a note names the new option")


def _as_whole_words(name: str) -> re.Pattern[str]:
    words = r"[\s_]+".join(map(re.escape, name.replace("_", " ").split()))
    return re.compile(rf"(?<![^\W_]){words}(?![^\W_])", re.IGNORECASE)


def packet_findings(history: History, packets: Mapping[Arm, Packet], word_cap: int) -> Iterator[Finding]:
    public = history.public
    # Copy the public part through JSON, but reuse the message objects, so that no arm has to index them again.
    public_alone = replace(
        decode_public(jsontext.encode(replace(public, messages=())).decode()), messages=public.messages
    )
    for arm, packet in packets.items():
        if arm.capped and (words := packet.words if packet.items else len(packet.as_text().split())) > word_cap:
            yield Finding("packets_within_cap", history.id, f"{describe(arm)} kept {words} words of {word_cap}")
        if arm.remote or rests_on_the_key(arm, public.style):
            continue
        if build_packet(arm, public_alone, word_cap) != packet:
            yield Finding("packets_ignore_sealed", history.id, f"{describe(arm)} built another packet")


def pair_findings(pair: Sequence[History]) -> Iterator[Finding]:
    if reason := _pair_fault(pair):
        for history in pair:
            yield Finding("pair_differs_once", history.id, reason)


def _pair_fault(pair: Sequence[History]) -> str | None:
    if len(pair) != 2:
        return "it has no match" if len(pair) == 1 else f"its pair has {len(pair)} histories"
    one, other = pair
    for part, same in (
        ("families", one.family == other.family),
        ("questions", one.public.question == other.public.question),
        ("cutoffs", one.public.cutoff == other.public.cutoff),
        ("decisions", one.public.decisions == other.public.decisions),
        ("targets", one.sealed.target == other.sealed.target),
    ):
        if not same:
            return f"the pair's {part} differ"
    if (count := len(divergence(one, other))) != 1:
        return f"the pair differs in {count} messages"
    if one.sealed.target_key.action == other.sealed.target_key.action:
        return "both histories have the same target action"
    return None


def scope_slips(history: History) -> Iterator[str]:
    """Yield warnings about scopes that are valid, but would make the ledger and summary arms drop a record."""
    records = history.labelled.records()
    projects = history.public.projects
    if projects.isdisjoint(records[history.sealed.policy].scope):
        yield f"The policy {history.sealed.policy} is scoped to neither project of the question."
    for fact in history.sealed.facts:
        if fact.project in projects and fact.project not in records[fact.record].scope:
            yield f"{fact.record} states a fact about {fact.project}, which is not in its scope."
