"""A run makes calls and serves keys for a long time, so what allowed it to start must hold all the way."""

from trials import access
from trials.errors import ConflictError
from trials.models import Role, Run
from trials.queries import arms, runs
from trials.services.runs import outages


def require_still_allowed(run: Run) -> None:
    # A command's operator can read the database, and its owner is only someone who may look at the results.
    owner = None if run.by_command else run.owner
    if owner is not None and not access.has_role(owner, Role.COORDINATOR):
        raise ConflictError(f"{owner}, who started this run, is no longer an active coordinator.")
    if run.study:
        access.require_corpus_usable(owner, run.study.corpus)
    protocol = runs.frozen_of(run).protocol
    endpoints = [service.endpoint for service in protocol.services().values()]
    if run.ingestion is None:  # After that its memories have made every packet.
        endpoints += [memory.endpoint for memory in protocol.outside_memories().values()]
        endpoints += arms.withdrawn_among(set(runs.frozen_of(run).memory_versions) - protocol.memories.keys())
    if reason := arms.why_withdrawn(filter(None, endpoints)):
        raise ConflictError(reason)


def may_go_on(run: Run) -> bool:
    """Pauses a run that is no longer allowed."""
    if run.status == Run.Status.RUNNING:
        try:
            require_still_allowed(run)
        except ConflictError as error:
            outages.pause(run, str(error))
    return run.status == Run.Status.RUNNING
