import msgspec
from django.db import DEFAULT_DB_ALIAS
from django.db.models import Q, QuerySet
from django.utils import timezone

from trials.models import ApiToken, Corpus, Role, SignInLink, User, sql
from trials.models.accounts import hash_secret

_TOKENS_OWNER = """
    SELECT id, username, is_superuser FROM trials_user WHERE is_active
    AND id = (SELECT user_id FROM trials_apitoken WHERE secret_hash = %s AND revoked_at IS NULL)
"""


class _Owner(msgspec.Struct):
    """In the order of `User`'s fields, as `from_db` needs."""

    id: int
    is_superuser: bool
    username: str
    is_active: bool = True
    recruited: None = None


def owner_of_token(secret: str) -> User | None:
    owner = sql.first_row(_Owner, _TOKENS_OWNER, [hash_secret(secret)])
    return User.from_db(DEFAULT_DB_ALIAS, owner.__struct_fields__, msgspec.structs.astuple(owner)) if owner else None


def usable_link(secret: str) -> SignInLink | None:
    links = SignInLink.objects.filter(secret_hash=hash_secret(secret), expires_at__gt=timezone.now())
    usable = Q(user__is_active=True) if admins().exists() else Q(user__is_active=True) | Q(user=None)
    return links.filter(usable).select_related("user").first()


def own_tokens(person: User) -> QuerySet[ApiToken]:
    return person.tokens.filter(revoked_at=None).order_by("-created_at")


def admins() -> QuerySet[User]:
    return User.objects.filter(Q(groups__name=Role.ADMIN) | Q(is_superuser=True), is_active=True)


def coordinators() -> QuerySet[User]:
    return User.objects.filter(groups__name=Role.COORDINATOR, is_active=True).order_by("username")


def dormant_grantees(corpus: Corpus) -> QuerySet[User]:
    """Those who have a grant, but are inactive or lack the coordinator's role just now."""
    return corpus.coordinators.exclude(pk__in=coordinators()).order_by("username")


def has_colleagues(person: User) -> bool:
    """Whether anyone else has a role beyond reading."""
    beyond_reading = (Role.COORDINATOR, Role.AUTHOR, Role.ADMIN)
    return User.objects.filter(groups__name__in=beyond_reading).exclude(pk=person.pk).exists()
