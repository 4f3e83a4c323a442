"""What an arm's packets lacked, summed over its histories, with the tables and the advice that say what to fix."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from trials.core.formats.tables import Cell, Percent, Table, Term, counted
from trials.core.memory.built_in import named
from trials.core.tasks.revision.corpus import LEVELS
from trials.core.tasks.revision.diagnosis import LACKS, OBSTACLES, Diagnosis

OUTDATED = "outdated"
USES = {
    "needed": "Needed",
    OUTDATED: "Outdated values",
    "rumours": "Rumours",
    "related": "Same projects",
    "other_projects": "Other projects",
    "untraced": "No source",
    "unused": "Unused",
}

_MOST_EXAMPLES = 5
# For each thing to blame: what the failed packets did, and the remedy. Of two with equal counts, the earlier is blamed.
_ADVICE = {
    "sources": ("was mostly text with no source", "Only sources prove anything, so write Item(text, [turn.key])."),
    "policy": ("lacked the policy", "It is one long, early message, so keep such messages whole, however old."),
    "decision": ("lacked a decision", "Decisions are old, and later proposals look like them, so keep both apart."),
    OUTDATED: ("held an outdated value without the current one", "Find the latest settled statement of each fact."),
    "note": ("had no value for a fact that the policy tests", "Keep a statement of each fact about each project."),
    "withdrawal": ("lacked a withdrawal", "Return a withdrawal along with the statement that it voids."),
    "context": (
        "held a message without an earlier one that it rests on",
        "Return it with its question, the message that introduced its alias, and the value that it changes.",
    ),
}
_HINTS = {
    "alias": "They call the project by another name, which an earlier message introduced.",
    "reply": "They answer a question some messages earlier, and do not repeat its words.",
    "relative": "They give a change from an earlier value, or a date that counts from the day.",
    "paraphrase": "They put the fact in other words than the policy's.",
}


class Counts(Struct, kw_only=True):
    """Counts of histories."""

    histories: int
    # The oracle could not answer and prove both decisions.
    failed: int
    # By what the packet lacked, most common first. One packet can lack several things.
    missing: dict[str, int]
    # The packet held an outdated value without the current one.
    outdated: int


class Losses(Struct):
    """Counts of needed notes and decisions."""

    lost: int
    needed: int


class Shortfall(Counts, kw_only=True):
    # What to fix first: "sources", "outdated", or one of the keys of `missing`. None if nothing is to blame.
    blame: str | None
    # How many of the failures show it, and the ids of a few.
    blamed: int
    examples: list[str]
    by_level: dict[str, Counts]
    by_obstacle: dict[str, Losses]
    # The share of the cap that went to each of `USES`. Empty for an arm that keeps whole threads.
    cap_shares: dict[str, float]


class ArmShortfall(NamedTuple):
    arm: str
    label: str | None
    # None if the packets serve every cap.
    word_cap: int | None
    shortfall: Shortfall

    @property
    def name(self) -> Term:
        return named(self.arm, self.label)


def shortfall_of(diagnoses: Sequence[Diagnosis]) -> Shortfall:
    diagnoses = sorted(diagnoses, key=lambda one: one.history)
    to_blame = {cause: [one.history for one in diagnoses if _shows(one, cause)] for cause in _ADVICE}
    blame = max(to_blame, key=lambda cause: len(to_blame[cause]))
    by_level = {level: [one for one in diagnoses if one.level == level] for level in LEVELS}
    obstacles = Counter[str]()
    words = Counter[str]()
    for one in diagnoses:
        obstacles.update(one.obstacles)
        words.update(one.words)
    room = sum(one.room for one in diagnoses)
    words["unused"] = max(0, room - words.total())
    return Shortfall(
        **asdict(_counts(diagnoses)),
        blame=blame if to_blame[blame] else None,
        blamed=len(to_blame[blame]),
        examples=to_blame[blame][:_MOST_EXAMPLES],
        by_level={level: _counts(own) for level, own in by_level.items() if own},
        by_obstacle={
            name: Losses(needed - obstacles[f"kept_{name}"], needed)
            for name in OBSTACLES
            if (needed := obstacles[f"behind_{name}"])
        },
        cap_shares={use: words[use] / room for use in USES if room},
    )


def _shows(diagnosis: Diagnosis, cause: str) -> bool:
    """Return whether a failure shows this cause. A lost note is blamed on any outdated value that took its place."""
    if cause == "sources":
        return diagnosis.failed and 2 * diagnosis.words.get("untraced", 0) > sum(diagnosis.words.values())
    if cause == OUTDATED:
        return diagnosis.failed and diagnosis.outdated
    return cause in diagnosis.missing and not (cause == "note" and diagnosis.outdated)


def _counts(diagnoses: Sequence[Diagnosis]) -> Counts:
    return Counts(
        histories=len(diagnoses),
        failed=sum(one.failed for one in diagnoses),
        missing=most_common_first(Counter(lack for one in diagnoses for lack in one.missing)),
        outdated=sum(one.outdated for one in diagnoses),
    )


def most_common_first(missing: Counter[str]) -> dict[str, int]:
    return {lack: missing[lack] for lack in sorted(LACKS, key=lambda lack: -missing[lack])}


def all_missing(arms: Sequence[ArmShortfall]) -> dict[str, int]:
    return most_common_first(sum((Counter(arm.shortfall.missing) for arm in arms), Counter[str]()))


def advice(arm: ArmShortfall) -> str:
    """Say what to fix first, or return "" if nothing is to blame."""
    found = arm.shortfall
    if found.blame is None:
        return ""
    symptom, remedy = _ADVICE[found.blame]
    at_the_cap = f" at {arm.word_cap:,} words" if arm.word_cap else ""
    failed = f"{arm.name}{at_the_cap} failed on {found.failed:,} of {counted(found.histories, 'history')}"
    sentences = [f"{failed}, and in {found.blamed:,} its packet {symptom}.", remedy, *_worst_obstacle(found)]
    if (wasted := found.cap_shares.get("other_projects", 0)) > 0.5:
        sentences.append(f"Other projects and chatter took {wasted:.0%} of its cap, so rank them lower.")
    return " ".join(sentences)


def _worst_obstacle(found: Shortfall) -> Iterator[str]:
    """Name the obstacle that cost most, if messages with it were lost at least twice as often as those with none."""
    plain = found.by_obstacle.get("none", Losses(0, 1))
    others = {name: losses for name, losses in found.by_obstacle.items() if name in _HINTS and losses.lost}
    worst = max(others, key=lambda name: others[name].lost, default=None)
    if worst and others[worst].lost / others[worst].needed >= 2 * plain.lost / plain.needed:
        lost = f"{others[worst].lost:,} of {others[worst].needed:,}"
        yield f"It lost {lost} needed messages with the obstacle {worst}. {_HINTS[worst]}"


def shortfall_tables(arms: Sequence[ArmShortfall]) -> dict[str, Table]:
    """Return the tables by file name. One that has nothing to say has no rows."""
    has_one_cap = len({arm.word_cap for arm in arms} - {None}) <= 1
    lacks = list(all_missing(arms))
    counts = ["Histories", "Failed", *map(str.capitalize, lacks), "Outdated"]
    obstacles = [name for name in OBSTACLES if any(name in arm.shortfall.by_obstacle for arm in arms)]

    def count_cells(found: Counts) -> list[Cell]:
        return [found.histories, found.failed, *(found.missing[lack] for lack in lacks), found.outdated]

    def table(title: str, columns: list[str], rows: Iterable[tuple[ArmShortfall, list[Cell]]], note: str) -> Table:
        cells = [[arm.name, arm.word_cap or "any", *own] for arm, own in rows]
        return Table(title, ["Arm", "Cap", *columns], cells, note).without(["Cap"] if has_one_cap else [])

    failing = [arm for arm in arms if arm.shortfall.failed]
    return {
        "lacked": table(
            "What the packets lacked",
            counts,
            ((arm, count_cells(arm.shortfall)) for arm in arms if failing),
            "Counts of histories. One has failed if a perfect reader cannot answer and prove it from the packet. "
            "Context is an earlier message that a kept one rests on. Outdated counts the packets that held an "
            "outdated value without the current one.",
        ),
        "lacked-by-level": table(
            "What the packets lacked, by level",
            ["Level", *counts],
            ((arm, [level, *count_cells(own)]) for arm in failing for level, own in arm.shortfall.by_level.items()),
            "Counts of histories.",
        ),
        "lost-by-obstacle": table(
            "Needed messages that were lost, by obstacle",
            [OBSTACLES[name] for name in obstacles],
            ((arm, [_lost(arm.shortfall.by_obstacle.get(name)) for name in obstacles]) for arm in failing if obstacles),
            "Notes and decisions that no other can replace. One can have several obstacles, and is lost without its "
            "context.",
        ),
        "cap-shares": table(
            "Where the cap went",
            list(USES.values()),
            ((arm, [Percent(own[use]) for use in USES]) for arm in failing if (own := arm.shortfall.cap_shares)),
            "Rumours include questions and proposals. Same projects is any other message about the two projects that "
            "are asked about. Other projects is the rest, with chatter.",
        ).without_empty([0]),
    }


def _lost(losses: Losses | None) -> str | None:
    return f"{losses.lost} of {losses.needed}" if losses else None
