"""Records who has seen which histories, so that their later answers on those do not count as blind."""

from collections.abc import Callable, Iterable

from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from trials.models import CorpusVersion, Exposure, History, Recruit, TrialSession, Twin, User
from trials.services.transactions.locks import batches, insert_rows, write_in_batches

_COLUMNS = ("user_id", "public_hash", "road", "first_at")


def record(*, person: User | None, public_hashes: Iterable[str], source: Exposure.Source) -> None:
    if person is not None:
        _insert(((person.pk, public_hash) for public_hash in public_hashes), source)


def carry_over(edits: Iterable[tuple[str, str]]) -> None:
    """Copy exposures along each edit's (old hash, new hash). Whoever saw the old text is not blind to the new."""
    new_hashes: dict[str, list[str]] = {}
    for old, new in edits:
        if old != new:
            new_hashes.setdefault(old, []).append(new)
    for old_hashes in batches(new_hashes, 500):
        originals = Exposure.objects.filter(public_hash__in=old_hashes).exclude(source=Exposure.Source.SAME_ID)
        seen = originals.values_list("user_id", "public_hash").distinct()
        _insert(((user_id, new) for user_id, old in seen for new in new_hashes[old]), Exposure.Source.EARLIER_TEXT)


def link_twins(version: CorpusVersion) -> None:
    """Link a new version's histories to their families in its source and in the source's rewordings."""
    reworded = version.origin.reworded
    source = reworded.source if reworded else version.content_hash
    related = CorpusVersion.objects.filter(Q(content_hash=source) | Q(origin_json__contains=source))
    others = History.objects.filter(version__in=related.exclude(content_hash=version.content_hash))
    families: dict[str, set[str]] = {}
    for family, public_hash in others.values_list("family", "public_id"):
        families.setdefault(family, set()).add(public_hash)
    own = version.histories.values_list("family", "public_id") if families else ()
    pairs = [(public_hash, twin) for family, public_hash in own for twin in families.get(family, ())]
    both_ways = [*pairs, *(pair[::-1] for pair in pairs)]
    insert_rows(Twin, ("public_hash", "twin_hash"), sorted(both_ways), on_conflict="DO NOTHING")


def follow_platform_id(recruit: User) -> None:
    """Record as seen by this reader whatever was served under their platform id in another study."""
    own_id = Recruit.objects.filter(participant__user=recruit).values("id_hash")
    elsewhere = Recruit.objects.filter(id_hash__in=own_id).exclude(participant__user=recruit)
    in_deleted_studies = User.objects.filter(past_id_hash__in=own_id).values("pk")
    seen = Exposure.objects.filter(user__in=elsewhere.values("participant__user").union(in_deleted_studies))
    # Skip copied exposures, or a reader's own trial would be copied back to them as an exposure.
    hashes = seen.exclude(source=Exposure.Source.SAME_ID).values_list("public_hash", flat=True).distinct()
    record(person=recruit, public_hashes=hashes, source=Exposure.Source.SAME_ID)


def detach_from(sessions: QuerySet[TrialSession], before_each: Callable[[], None]) -> None:
    """Make the exposures of these trials independent of them, so that they stay when the trials are deleted."""

    def detach(exposure_ids: list[int]) -> None:
        before_each()
        served = Exposure.objects.filter(pk__in=exposure_ids)
        found = served.order_by("first_at").values_list("user", "public_hash", "source", "first_at")
        rows = [(*same, connection.ops.adapt_datetimefield_value(first_at)) for *same, first_at in found]
        insert_rows(Exposure, _COLUMNS, rows, on_conflict="DO NOTHING")
        served.delete()

    exposure_ids = Exposure.objects.filter(session__in=sessions).order_by("first_at").values_list("pk", flat=True)
    write_in_batches(list(exposure_ids), detach, size=500)


def _insert(seen: Iterable[tuple[int, str]], source: Exposure.Source) -> None:
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    rows = ((user_id, public_hash, source.value, now) for user_id, public_hash in seen)
    write_in_batches(rows, lambda batch: insert_rows(Exposure, _COLUMNS, batch, on_conflict="DO NOTHING"))
