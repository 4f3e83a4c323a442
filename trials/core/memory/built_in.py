"""The registry of built-in arms, and the names, titles and warnings under which any arm is shown."""

import re
from typing import NamedTuple

from trials.core.errors import InputError, quoted
from trials.core.formats.tables import Term
from trials.core.memory.arm import ARM_NAME_PATTERN, CEILING, SUFFIX, Arm, require_style
from trials.core.memory.history import PublicHistory, Style
from trials.core.memory.methods.arms import (
    Bm25,
    DecisionLedger,
    FullHistory,
    Grep,
    HmeHybrid,
    KeywordTracker,
    LatestPerPremise,
    NearestFull,
    NearestProjected,
    NeededOnly,
    NoMemory,
    Recent,
    SummaryRecent,
    installed_readouts,
)
from trials.core.memory.packet import DEFAULT_WORD_CAP, Packet
from trials.core.memory.search import DEFAULT_SEARCH, Search, require_search, without_search

_ALL = (
    DecisionLedger(),
    SummaryRecent(),
    NearestFull(),
    NearestProjected(),
    HmeHybrid(),
    Recent(),
    Bm25(),
    Grep(),
    LatestPerPremise(),
    KeywordTracker(),
    NoMemory(),
    FullHistory(),
    NeededOnly(),
)
BUILT_IN: dict[str, Arm] = {arm.name: arm for arm in _ALL}
SAME_AT_EVERY_CAP = (NoMemory.name, FullHistory.name)


class Usual(NamedTuple):
    """The arms and word cap that a form offers by default."""

    arms: tuple[str, ...]
    word_cap: int


USUAL: dict[Style, Usual] = {
    "labelled": Usual(("decision_ledger", "nn_full"), DEFAULT_WORD_CAP),
    "thread": Usual(("bm25", "keyword_tracker"), 2048),
}


def arm_named(name: str, style: Style, search: Search | None = None) -> Arm:
    """Return a built-in arm, searched as `search` says, or else as is usual for the style."""
    if name not in BUILT_IN:
        raise InputError(f"There is no arm {quoted(name)} among the built-in ones: {', '.join(BUILT_IN)}.")
    return BUILT_IN[name].searching(search or DEFAULT_SEARCH[style])


def arms_for(style: Style) -> dict[str, Arm]:
    """Return the built-in arms that can read a style, each with that style's default search."""
    return {name: arm_named(name, style) for name, arm in BUILT_IN.items() if style in arm.styles}


def public_arms(style: Style) -> dict[str, Arm]:
    """Return the built-in arms for a style that do not need the answer key."""
    return {name: arm for name, arm in arms_for(style).items() if not isinstance(arm, NeededOnly)}


# Part of the public API. Callers loop over it with a labelled history, so it has only the arms that can read one.
ARMS = public_arms("labelled")


class Tag(NamedTuple):
    """An arm's name, title and warning. Results store it, so they outlive the plug-in or server behind the arm."""

    name: str
    title: str
    label: str | None


def tag(name: str, *, tested: bool = False, label: str | None = None) -> Tag:
    """Return an arm's tag.

    Args:
        tested: True drops the warning, because it did not apply to at least one of the packets being reported.
        label: The warning of an arm that is not built in.
    """
    if arm := BUILT_IN.get(name):
        return Tag(name, arm.title, None if tested else arm.label)
    return Tag(name, title_of(name), None if tested else label)


def title_of(name: str) -> str:
    """Return what a page calls an arm. One that is not built in keeps the name that its owner gave it."""
    if name in BUILT_IN:
        return BUILT_IN[name].title
    if (arm := without_search(name)) != name:
        return title_of(arm) + name.removeprefix(arm)
    if name.endswith(SUFFIX) and name != SUFFIX:
        return f"Messages behind {name.removesuffix(SUFFIX)}"
    return "Embedding search" if name == "dense" else name


def require_fit(name: str, style: Style) -> None:
    """Refuse a built-in arm that cannot read this style of history. Other arms are not tied to a style."""
    if name in BUILT_IN:
        require_style(BUILT_IN[name], style)


def is_built_in(name: str) -> bool:
    """Return whether the bench's own code makes all the arm's packets, so that its version says when they change."""
    return name == "dense" or (name in BUILT_IN and not (name == HmeHybrid.name and installed_readouts()))


def check_new_name(name: str) -> None:
    if name in BUILT_IN or name == "dense":
        raise InputError(f"{quoted(name)} is a built-in arm. Choose another name.")
    if not re.fullmatch(ARM_NAME_PATTERN, name):
        raise InputError(f"{quoted(name)} cannot name an arm. Use up to 60 letters, digits, hyphens and underscores.")


def named(name: str, label: str | None = None) -> Term:
    """Return an arm's name, with the warning that must go wherever it is named."""
    warning = f" ({label})" if label else ""
    return Term(name + warning, title_of(name) + warning)


def describe(arm: Arm | Tag) -> Term:
    return named(arm.name, arm.label)


def build_packet(
    arm: Arm | str, public: PublicHistory, word_cap: int = DEFAULT_WORD_CAP, search: Search | None = None
) -> Packet:
    """Return what an arm keeps of a history's public part.

    Args:
        arm: An `Arm`, or the name of a built-in one.
        public: The history's public part.
        word_cap: The most words that the packet may have.
        search: "once" or "checklist". By default a named arm gets the checklist on a thread.
    """
    require_search(search)
    method = arm_named(arm, public.style, search) if isinstance(arm, str) else arm.searching(search or arm.search)
    return method.packet_for(public, word_cap)


def takes_a_rank(name: str, label: str | None) -> bool:
    """Return whether an arm is ranked. A ceiling is not, nor is an arm whose name shows that it is uncapped."""
    is_capped = BUILT_IN[name].capped if name in BUILT_IN else not name.endswith(SUFFIX)
    return is_capped and label != CEILING
