import hashlib
from functools import cached_property

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.TextChoices):
    """Each role is the Django group of the same name."""

    ANNOTATOR = "annotator"
    COORDINATOR = "coordinator"
    AUTHOR = "author"
    ADMIN = "admin"


class User(AbstractUser):
    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"

    @cached_property
    def roles(self) -> frozenset[str]:
        names = [group.name for group in self.groups.all()]
        return frozenset([*names, Role.ADMIN.value] if self.is_superuser else names)


def hash_secret(secret: str) -> str:
    """Secrets are 256 random bits, so a fast hash is as safe at rest as a slow one."""
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()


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
    # The first characters, by which a person can tell their tokens apart.
    hint = models.CharField(max_length=12)
    secret_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.hint}…"
