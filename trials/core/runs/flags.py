"""The ways in which a run can depart from a plain one. Each is named in every file that gives a figure."""

from collections.abc import Iterable, Sequence

from trials.core.runs.protocol import RunProtocol

PARTIAL = "partial"
CACHED = "cached"
REPRICED = "repriced"
REPROMPTED = "re-prompted"
_ORDER = (PARTIAL, CACHED, REPRICED, REPROMPTED)


def flags_of(protocol: RunProtocol, *, cached: bool, repriced: bool) -> list[str]:
    raised = (protocol.limit is not None, cached, repriced, protocol.instructions is not None)
    return [flag for flag, is_raised in zip(_ORDER, raised, strict=True) if is_raised]


def flags_of_any(flag_lists: Iterable[Sequence[str]]) -> list[str]:
    raised = {flag for flags in flag_lists for flag in flags}
    return [flag for flag in _ORDER if flag in raised]


def after_a_name(flags: Sequence[str]) -> str:
    """Such as " (partial, cached)"."""
    return f" ({', '.join(flags)})" if flags else ""
