"""Users, their roles, sign-in links and API tokens."""

import hashlib
from functools import cached_property
from typing import Any, ClassVar
from unicodedata import normalize

from django.contrib.auth.models import AbstractUser, UserManager
from django.db import models

from trials.core.errors import exact_bytes
from trials.core.formats import jsontext


class Role(models.TextChoices):
    """Each role is the Django group of the same name."""

    ANNOTATOR = "annotator"
    COORDINATOR = "coordinator"
    AUTHOR = "author"
    ADMIN = "admin"


def fold_name(username: str) -> str:
    """Normalise a username, so that case, surrounding spaces and Unicode form make no difference."""
    return normalize("NFKC", normalize("NFKC", username).casefold()).strip()


class People(UserManager["User"]):
    use_in_migrations = False

    def named(self, username: str) -> "User | None":
        """Find a user by name. Every lookup by name must use this method.

        It never finds a recruit, who must not get a sign-in link, a token or a second seat.
        """
        if not username.strip().isprintable():
            return None
        people = self.filter(recruited=None)
        return people.filter(username=username).first() or people.filter(folded_name=fold_name(username)).first()

    def get_by_natural_key(self, username: str | None) -> "User":
        """Find the user for Django's sign-in."""
        user = self.named(username or "")
        if user is None:
            raise User.DoesNotExist
        return user


class User(AbstractUser):
    # Null for a second spelling of a name, which release 0.1 allowed. Only the exact spelling finds that user.
    folded_name = models.TextField(null=True, unique=True, editable=False)  # noqa: DJ001
    # Sign-ins from before this moment are no longer valid.
    signed_out_at = models.DateTimeField(null=True, editable=False)
    # A join link made the account for one study. Its holder is unverified, so it gives access to nothing else.
    recruited = models.BooleanField(null=True, editable=False)
    # The recruit's `id_hash` once their study is deleted, so that their exposures still follow their platform id.
    past_id_hash = models.CharField(max_length=64, null=True, editable=False, db_index=True)  # noqa: DJ001

    objects: ClassVar[People] = People()

    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"

    def save(self, *args: Any, **options: Any) -> None:
        if self._state.adding:
            self.folded_name = fold_name(self.username)
        super().save(*args, **options)

    def get_session_auth_hash(self) -> str:
        """Include `signed_out_at`, since Django signs a browser out when this hash changes."""
        return super().get_session_auth_hash() + (str(self.signed_out_at.timestamp()) if self.signed_out_at else "")

    @property
    def access_hash(self) -> str:
        return jsontext.digest([sorted(self.roles), self.is_active])

    @cached_property
    def roles(self) -> frozenset[str]:
        names = [group.name for group in self.groups.all()]
        return frozenset([*names, Role.ADMIN.value] if self.is_superuser else names)


def hash_secret(secret: str) -> str:
    """Hash a secret for storage. Secrets are 256 random bits, so a fast hash is as safe as a slow one."""
    return hashlib.sha256(exact_bytes(secret)).hexdigest()


class SignInLink(models.Model):
    """A link that works once, unless it is an invite. With no user, it creates the first admin."""

    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    secret_hash = models.CharField(max_length=64, unique=True)
    is_invite = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"link for {self.user or 'the first admin'}"


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(max_length=80, blank=True)
    # The token's first characters, by which a person can tell their tokens apart.
    hint = models.CharField(max_length=12)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.hint}…"
