"""A study's manifest, and the hash of it that the study publishes when it is locked."""

from collections.abc import Mapping, Sequence
from typing import Any

from trials.core.formats import jsontext
from trials.core.memory.built_in import Tag, tag
from trials.core.memory.history import Style, stamped
from trials.core.memory.search import AGENT
from trials.core.studies.schedule import Cell
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.instructions import VERSIONS, instructions_text
from trials.core.tasks.revision.scorer import SCORER_VERSION


def fingerprints(history: History) -> tuple[str, str]:
    """Return two digests of a history: one of everything that is not sealed, and one of the sealed part."""
    labels = [history.id, history.family, history.pair, history.kind]
    if history.level != "full":  # Studies that were locked before there were levels keep their digests.
        labels.append(history.level)
    return jsontext.digest([*labels, stamped(history.public)]), jsontext.digest(history.sealed)


def manifest(
    protocol: Mapping[str, Any],
    status: str,
    histories: Sequence[tuple[str, str]],
    packet_digests: Mapping[Cell, str],
    schedule: Sequence[Sequence[Cell]],
    salt: str,
    style: Style = "labelled",
) -> dict[str, Any]:
    """Return the digests and versions of everything that a lock fixes.

    `protocol` is the stored document, and `histories` holds each history's `fingerprints`.
    Without `salt`, a key could be found by guessing.
    """
    return {
        "protocol": jsontext.digest(protocol),
        "corpus": jsontext.digest([status, [public for public, _ in histories]]),
        "packets": jsontext.digest([[*cell, digest] for cell, digest in sorted(packet_digests.items())]),
        "schedule": jsontext.digest(schedule),
        "scorer_version": SCORER_VERSION,
        "instructions_version": VERSIONS[style],
        "instructions": jsontext.digest(instructions_text(style)),
        "key_commitment": jsontext.digest([salt, [sealed for _, sealed in histories]]),
    }


def lock_hash(parts: Mapping[str, Any]) -> str:
    return jsontext.digest(dict(sorted(parts.items())))


def agents_in(parts: Mapping[str, Any]) -> list[str]:
    """Return the arms under which, by the manifest `parts`, a model searched for itself."""
    return [arm for arm, search in parts.get("searches", {}).items() if search == AGENT]


def tag_as_locked(arm: str, parts: Mapping[str, Any]) -> Tag:
    """Return an arm's tag from the manifest `parts`, which keeps a plug-in's label even after the plug-in is gone."""
    return tag(arm, tested=arm in parts.get("tested_arms", ()), label=parts.get("arm_labels", {}).get(arm))
