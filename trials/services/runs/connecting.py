"""Connects a run's conditions to their services."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import uuid4

from trials.adapters import connect
from trials.core.memory.interface import Turn
from trials.core.runs import readiness
from trials.core.runs.frozen import Frozen
from trials.core.runs.pipeline import Pipeline, Space
from trials.core.runs.readiness import NotReadyError


def pipelines_for(frozen: Frozen, prefix: str, sources: Mapping[str, Sequence[Turn]]) -> dict[str, Pipeline]:
    """By condition. Each that searches a memory gets a space of its own for each owner's source."""
    conditions = frozen.protocol.conditions()
    spaces: dict[str, dict[str, Space]] = {condition.name: {} for condition in conditions}
    for name in (condition.name for condition in conditions if condition.searched):
        for number, (owner, turns) in enumerate(sources.items()):
            spaces[name][owner] = Space(f"{prefix}-{name}-{number}", turns)
    clients = connect.clients(conditions, dict(space for own in spaces.values() for space in own.values()))
    return {one.name: Pipeline(one, frozen.prompts, clients[one.name], spaces[one.name]) for one in conditions}


def check_services(frozen: Frozen) -> Iterator[tuple[str, str | None]]:
    """Call each service once, storing nothing. Yields its key, and what is wrong with it if anything is."""
    pipelines = pipelines_for(frozen, f"revbench-check-{uuid4().hex[:12]}", {"nobody": []}).values()
    for service in frozen.protocol.services():
        to_fill = [pipeline for pipeline in pipelines if pipeline.spaces and service == "memory"][:1]
        try:
            for pipeline in to_fill:
                readiness.ingest(pipeline)
            readiness.probe(pipelines, service, "the check")
            yield service, None
        except NotReadyError as error:
            yield service, str(error)
        finally:
            readiness.delete_spaces(to_fill)
