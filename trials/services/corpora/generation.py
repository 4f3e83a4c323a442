"""Generates a corpus in a background job."""

import secrets
from collections.abc import Callable

from django.db import transaction

from trials import access
from trials.core.errors import quoted
from trials.core.formats import jsontext
from trials.core.formats.chat_logs import Said
from trials.core.formats.tables import counted
from trials.core.memory.history import Style
from trials.core.tasks.revision.generator.evaluation import MIXED, SIZES, check_request, generate_corpus
from trials.core.tasks.revision.generator.threads.background import Chat
from trials.errors import ConflictError
from trials.models import Exposure, Generation, Role, User, log
from trials.services.corpora import managing, staging
from trials.services.keys import exposures
from trials.services.operations import jobs

GENERATE = "generate_corpus"


@transaction.atomic
def request(
    *,
    actor: User,
    name: str,
    families: int,
    messages: int | None,
    seed: str,
    style: Style = "labelled",
    level: str = MIXED,
    chat: Chat | None = None,
) -> Generation:
    access.require_role(actor, Role.AUTHOR)
    messages = SIZES[style].default if messages is None else messages
    check_request(name, families, messages, style, level, chat)
    managing.require_free_name(name)
    for earlier in Generation.objects.filter(name=name):
        if (progress := jobs.unfinished(earlier.job_subject)) and progress.running:
            raise ConflictError(f"A corpus named {quoted(name)} is being generated already. Choose another name.")
    order = Generation.objects.create(
        name=name,
        families=families,
        messages=messages,
        style=style,
        level=level,
        seed=seed or secrets.token_hex(32),
        seed_known_to=actor if seed else None,
        chat_json=jsontext.encode(chat.messages).decode() if chat else None,
        background_share=chat.share if chat else None,
    )
    detail = f"{counted(families, 'family')} of {messages}"
    log.record(actor=actor, action="generation requested", subject=order, detail=detail)
    jobs.enqueue(kind=GENERATE, subject=order.job_subject, steps_by_target=[(order.pk, families)])
    return order


def generate(order_id: int, step: Callable[[], None]) -> None:
    order = Generation.objects.filter(pk=order_id).first()
    if order is None:
        return
    share = order.background_share
    chat = Chat(jsontext.decode(order.chat_json or "[]", list[Said]), share) if share else None
    content = generate_corpus(
        order.name, order.families, order.messages, order.seed, step, order.style, order.level, chat
    )
    with staging.staged(content) as version, transaction.atomic():
        if Generation.objects.filter(pk=order_id).delete()[0]:
            managing.publish_new(actor=None, version=version, name=order.name)
            hashes = version.histories.values_list("public", flat=True)
            exposures.record(person=order.seed_known_to, public_hashes=hashes, source=Exposure.Source.UPLOAD)


def forget_failed() -> None:
    """Delete the orders that no job will carry out, since each holds a seed and perhaps private chat."""
    for order in Generation.objects.only("pk"):
        if (progress := jobs.unfinished(order.job_subject)) and not progress.running:
            order.delete()
