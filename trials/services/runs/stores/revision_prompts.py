"""Prompts like those that a revision run would send, for its dry run."""

from collections.abc import Iterator, Sequence
from itertools import islice

from trials.core.memory.arm import Arm
from trials.core.memory.built_in import BUILT_IN, build_packet
from trials.core.memory.companion import CompanionArm
from trials.core.memory.history import PublicHistory, Style
from trials.core.runs.prompts import Prompt
from trials.core.tasks.revision.task import RevisionTask, Shown
from trials.models import Corpus
from trials.services.runs.stores.base import TYPICAL_SAMPLES, Resolved


def longest(resolved: Resolved, arms: Sequence[Arm]) -> Prompt:
    methods = {_built_in_stand_in(arm, resolved.frozen.dataset.style) for arm in arms}
    cap = resolved.frozen.protocol.cap
    shown = (Shown(public, build_packet(arm, public, cap)) for public in _histories(resolved) for arm in methods)
    return RevisionTask().prompt(max(shown, key=lambda one: one.packet.words + len(one.history.question.split())))


def typical(resolved: Resolved, arm: Arm, word_cap: int) -> list[Prompt]:
    method = _built_in_stand_in(arm, resolved.frozen.dataset.style)
    histories = islice(_histories(resolved), TYPICAL_SAMPLES)
    return [RevisionTask().prompt(Shown(public, build_packet(method, public, word_cap))) for public in histories]


def _histories(resolved: Resolved) -> Iterator[PublicHistory]:
    if resolved.unstored:
        return (history.public for history in resolved.unstored.histories)
    rows = Corpus.objects.get(name=resolved.frozen.dataset.name).current.histories.select_related("public")
    return (row.public.value for row in rows.iterator(100))


def _built_in_stand_in(arm: Arm, style: Style) -> str:
    """An arm that is not built in is stood in for by one that fills its cap.

    A companion is uncapped, and its caller gives the words that it is expected to show as the cap.
    """
    # To rank every thread would take minutes, and every arm but one fills its cap there.
    if arm.name in BUILT_IN and (style == "labelled" or arm.name == "no_memory"):
        return arm.name
    return "recent" if arm.capped or isinstance(arm, CompanionArm) else "full_history"
