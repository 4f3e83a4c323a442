from collections.abc import Iterable

from trials.models import Exposure, User


def record(*, person: User | None, public_hashes: Iterable[str], road: Exposure.Road) -> None:
    if person is not None:
        rows = [Exposure(user=person, public_hash=public_hash, road=road) for public_hash in public_hashes]
        Exposure.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


def carry_over(*, old_hash: str, new_hash: str) -> None:
    """An edit gives a history a new hash, but nobody who saw the old text is blind to the new one."""
    if old_hash != new_hash:
        people = set(Exposure.objects.filter(public_hash=old_hash).values_list("user_id", flat=True))
        rows = [Exposure(user_id=pk, public_hash=new_hash, road=Exposure.Road.EARLIER_TEXT) for pk in people]
        Exposure.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)
