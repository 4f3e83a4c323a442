"""Lets the first of several identical requests act, and keeps its reply for the others."""

import base64
import time
from contextlib import AbstractContextManager, suppress
from datetime import timedelta

from django.db import DatabaseError, IntegrityError, transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from trials.models import StoredReply, User
from trials.services.operations.jobs import LEASE, renewing

REPLY_LIFE = timedelta(days=1)
_LOOK_AGAIN_SECONDS = 0.05


class Sending:
    """One request, known by a fingerprint that includes a secret of its sender's. The fingerprint is never stored."""

    def __init__(self, fingerprint: bytes) -> None:
        from cryptography.fernet import Fernet  # Commands and workers have no use for it.

        self._hash = salted_hmac("request hash", fingerprint, algorithm="sha256").hexdigest()
        key = salted_hmac("reply key", fingerprint, algorithm="sha256").digest()
        self._cipher = Fernet(base64.urlsafe_b64encode(key))
        self._row = StoredReply.objects.filter(request_hash=self._hash)

    def earlier_reply(self) -> bytes | None:
        """Waits for an identical request that is under way. None means that this one is the first, and must act."""
        while not self._claim():
            encrypted = self._row.filter(expires_at__gt=timezone.now()).values_list("encrypted", flat=True).first()
            if encrypted:
                return self._cipher.decrypt(bytes(encrypted))
            time.sleep(_LOOK_AGAIN_SECONDS)
        return None

    def acting(self) -> AbstractContextManager[None]:
        """If the process dies inside this block, the claim lapses, and the request can be sent again."""
        return renewing(lambda: self._row.update(expires_at=timezone.now() + LEASE))

    def keep(self, reply: bytes, user: User | None) -> None:
        with suppress(DatabaseError):  # The change is made, and its sender must hear so.
            self._row.update(encrypted=self._cipher.encrypt(reply), user=user, expires_at=timezone.now() + REPLY_LIFE)

    def release(self) -> None:
        """The request changed nothing, so an identical one may try afresh."""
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
    if expired.exists():  # Asking takes no write lock.
        expired.delete()
