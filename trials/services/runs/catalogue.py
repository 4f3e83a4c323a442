"""The endpoints and suites from which runs in the browser choose."""

from collections.abc import Sequence
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from trials import access
from trials.core.errors import InputError, quoted
from trials.core.formats import jsontext
from trials.core.memory.built_in import check_new_name
from trials.core.runs.settings import address_faults
from trials.core.tasks.recall.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import Suite
from trials.errors import ConflictError
from trials.models import Endpoint, RecallSuite, Role, User
from trials.queries import arms
from trials.services.corpora import checks
from trials.services.operations import log
from trials.services.transactions.stale_forms import require_unchanged


@transaction.atomic
def save_endpoint(
    *, actor: User | None, endpoint: Endpoint | None = None, opened_hash: str = "", **fields: Any
) -> Endpoint:
    access.require_role(actor, Role.ADMIN)
    if endpoint is not None:
        stored = Endpoint.objects.select_for_update().get(pk=endpoint.pk)
        require_unchanged("The endpoint", opened_hash=opened_hash, present_hash=stored.settings_hash)
    saved = Endpoint(pk=endpoint.pk if endpoint else None, **fields)
    faults = list(address_faults(saved.base_url or None, saved.api_key_env or None))
    if not saved.base_url and saved.kind != Endpoint.Kind.JEV:
        faults.append("base_url: it is missing.")
    if not saved.model and saved.kind == Endpoint.Kind.CHAT:
        faults.append("model: a chat endpoint needs the model's name.")
    if saved.kind in arms.SERVER_KINDS:
        check_new_name(saved.name)
    if faults:
        raise InputError("The endpoint was not saved.", faults)
    try:
        saved.save()
    except IntegrityError:
        hint = " If that server has changed, `revbench addarm` takes --refresh." * (saved.kind in arms.SERVER_KINDS)
        raise ConflictError(f"There is already an endpoint named {quoted(saved.name)}.{hint}") from None
    log.record(actor=actor, action="endpoint saved", subject=saved, detail=saved.base_url)
    if endpoint is not None and saved.in_use and (stored.base_url, stored.model) != (saved.base_url, saved.model):
        checks.rerun_with_arm(saved.name)
    return saved


def refresh_arm(*, name: str, base_url: str, api_key_env: str) -> None:
    """Give a server's arm a new version, so that no stored packet is used for it. What is empty stays as it is."""
    server = arms.servers().filter(name=name).first()
    if server is None:
        raise InputError(f"No server is registered as the arm {quoted(name)}.")
    save_endpoint(
        actor=None,
        endpoint=server,
        name=name,
        kind=server.kind,
        base_url=base_url or server.base_url,
        api_key_env=api_key_env or server.api_key_env,
        model=f"refreshed {timezone.now().isoformat()}",
    )


def store_suite(*, actor: User | None, suite: Suite, notices: Sequence[str] = (), replace: bool = False) -> RecallSuite:
    access.require_role(actor, Role.AUTHOR)
    content = {"json": jsontext.encode(suite).decode(), "case_count": len(suite.cases), "notices": list(notices)}
    with transaction.atomic():
        if suite.name == BUILTIN_SUITE or (not replace and RecallSuite.objects.filter(name=suite.name).exists()):
            raise ConflictError(f"There is already a suite named {quoted(suite.name)}. Rename this one.")
        row, _ = RecallSuite.objects.update_or_create(name=suite.name, defaults=content)
        log.record(actor=actor, action="suite stored", subject=row, detail=f"{row.case_count} cases")
    return row
