"""Makes repeated requests idempotent: the first one acts, and the others get its stored reply.

`web/repeats.py` fingerprints a request, for a form by the page's CSRF token and the fields. The reply is stored
encrypted, under a key derived from that fingerprint. If a process dies between making its change and storing the
reply, a repeat acts again.
"""

import base64
import time
from contextlib import AbstractContextManager, suppress
from datetime import timedelta

from django.db import DatabaseError, IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from trials.models import StoredReply, User
from trials.services.operations.jobs import LEASE, renewing

_REPLY_LIFE = timedelta(days=1)
_POLL_SECONDS = 0.05


class Sending:
    """One request, identified by a fingerprint that includes a secret of the sender's and is never stored."""

    def __init__(self, fingerprint: bytes) -> None:
        from cryptography.fernet import Fernet  # Imported late, because commands and workers never need it.

        self._hash = salted_hmac("request hash", fingerprint, algorithm="sha256").hexdigest()
        key = salted_hmac("reply key", fingerprint, algorithm="sha256").digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(key))
        self._row = StoredReply.objects.filter(request_hash=self._hash)

    def earlier_reply(self) -> bytes | None:
        """Return the reply to an identical request, waiting if that is in progress. None means this one must act."""
        while not self._claim():
            encrypted = self._row.filter(expires_at__gt=timezone.now()).values_list("encrypted", flat=True).first()
            if encrypted:
                return self._cipher.decrypt(bytes(encrypted))
            time.sleep(_POLL_SECONDS)
        return None

    def acting(self) -> AbstractContextManager[None]:
        """Renew the claim while the block runs. If the process dies, the claim expires and a repeat can act."""
        return renewing(lambda: self._row.update(expires_at=timezone.now() + LEASE))

    def keep(self, reply: bytes, user: User | None) -> None:
        with suppress(DatabaseError):  # The change is already made, so the sender must still get the reply.
            self._row.update(encrypted=self._cipher.encrypt(reply), user=user, expires_at=timezone.now() + _REPLY_LIFE)

    def release(self) -> None:
        """Drop the claim of a request that changed nothing, so that it can be retried."""
        with suppress(DatabaseError):
            self._row.delete()

    def _claim(self) -> bool:
        now = timezone.now()
        if self._row.filter(expires_at__gt=now).exists():
            return False
        try:
            with transaction.atomic():
                self._row.filter(expires_at__lte=now).delete()
                StoredReply.objects.create(request_hash=self._hash, expires_at=now + LEASE)
        except IntegrityError:
            return False
        return True


def forget(user: User) -> None:
    StoredReply.objects.filter(user=user).delete()


def forget_expired() -> None:
    expired = StoredReply.objects.filter(expires_at__lt=timezone.now())
    if expired.exists():  # Checking first avoids taking the write lock.
        expired.delete()
