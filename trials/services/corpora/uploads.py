"""Stores the packets that an outside memory system made, as an arm."""

import json

from django.db import transaction

from trials import access
from trials.core.errors import Notify, unheard
from trials.core.formats import jsontext
from trials.core.memory.built_in import check_new_name
from trials.core.memory.interface import Item
from trials.core.memory.items import Kept
from trials.core.tasks.revision.files.answers import parse_packets
from trials.models import Corpus, Role, UploadedArm, UploadedPacket, User, log
from trials.services.corpora import checks, corpus_queries
from trials.services.memories import arm_queries
from trials.services.transactions.locks import insert_rows, lock_corpus_row


def upload_packets(*, actor: User | None, corpus: Corpus, name: str, data: bytes, notify: Notify = unheard) -> None:
    """Create or update an uploaded arm. Studies that are already locked keep their packets."""
    access.require_role(actor, Role.AUTHOR)
    check_new_name(name)
    parsed = parse_packets(data, corpus_queries.PublicParts(corpus.current), notify)
    packets = {public: _columns(kept) for public, kept in parsed.items()}
    with transaction.atomic():
        corpus = lock_corpus_row(corpus.pk)
        if not UploadedArm.objects.filter(name=name).exists():
            arm_queries.require_free_name(name)
        arm, _ = UploadedArm.objects.select_for_update().get_or_create(name=name)
        earlier = {
            public: tuple(kept) for public, *kept in arm.packets.values_list("public", "positions", "items_json")
        }
        arm.version += any(earlier.get(public, kept) != kept for public, kept in packets.items())
        arm.save()
        insert_rows(
            UploadedPacket,
            ("arm_id", "public_id", "positions", "items_json"),
            ((arm.pk, public, json.dumps(positions), items) for public, (positions, items) in packets.items()),
            on_conflict="(arm_id, public_id) DO UPDATE SET positions = excluded.positions, "
            "items_json = excluded.items_json",
        )
        log.record(actor=actor, action="packets uploaded", subject=corpus, detail=f"{name}, version {arm.version}")
        checks.rerun(actor=actor, corpus=corpus, more_arms=[*corpus.more_arms, name])


def _columns(kept: Kept) -> tuple[Kept, str]:
    """Return the values for the `positions` and `items_json` columns. A packet uses only one of them."""
    return ([], jsontext.encode(kept).decode()) if any(isinstance(item, Item) for item in kept) else (kept, "")
