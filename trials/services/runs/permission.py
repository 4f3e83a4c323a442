"""A run makes calls and serves keys for a long time, so what allowed it to start must hold all the way."""

from trials import access
from trials.core.errors import quoted
from trials.errors import ConflictError
from trials.models import Endpoint, Role, Run
from trials.queries import runs
from trials.services.runs import outages
from trials.services.runs.stores import store_of


def require_still_allowed(run: Run) -> None:
    # A command's operator can read the database, and its owner is only someone who may look at the results.
    owner = None if run.by_command else run.owner
    if owner is not None and not access.has_role(owner, Role.COORDINATOR):
        raise ConflictError(f"{owner}, who started this run, is no longer an active coordinator.")
    store_of(run).require_allowed(run, owner)
    names = [service.endpoint for service in runs.frozen_of(run).protocol.services().values() if service.endpoint]
    if withdrawn := Endpoint.objects.filter(name__in=names, in_use=False).first():
        raise ConflictError(f"The endpoint {quoted(withdrawn.name)} is no longer in use. An admin can put it back.")


def may_go_on(run: Run) -> bool:
    """Pauses a run that is no longer allowed."""
    if run.status == Run.Status.RUNNING:
        try:
            require_still_allowed(run)
        except ConflictError as error:
            outages.pause(run, str(error))
    return run.status == Run.Status.RUNNING
