"""The invented teams of the illustrative corpus, whose words are in `illustrative.toml`."""

from importlib.resources import files

import msgspec


class Wording(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One policy. In `lines`, `{project}` and the like are filled in when a record is planted."""

    title: str
    options: tuple[str, ...]
    premises: tuple[str, ...]
    lines: dict[str, str]
    rumours: tuple[str, ...]


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    target: str
    control: str
    third: str
    # For each kind of pair, the number of the history in which the target changes.
    changes_in: dict[str, int]
    control_asked_first: tuple[str, ...]
    constraint: Wording
    evidence: Wording
    exception: Wording
    asides: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]


class Phrasebook(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    drafts: tuple[str, ...]
    exchanges: tuple[tuple[str, ...], ...]
    families: tuple[Family, ...]


def load_phrasebook() -> Phrasebook:
    return msgspec.toml.decode(
        (files("trials.core.tasks.revision.generator") / "illustrative.toml").read_bytes(), type=Phrasebook
    )
