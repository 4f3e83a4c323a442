"""Accounts, roles, sign-in links and API tokens."""

import secrets
from collections.abc import Iterable
from datetime import timedelta

import msgspec
from django.conf import settings
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import DEFAULT_DB_ALIAS, IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from trials import access
from trials.core.errors import InputError, quoted
from trials.errors import ConflictError, NotFoundError
from trials.models import ApiToken, Corpus, Role, SignInLink, User, log, sql
from trials.models.accounts import hash_secret
from trials.services.transactions import repeats
from trials.services.transactions.locks import require_unchanged

# The log actions whose subject is a username.
ACTIONS_ON_A_PERSON = (
    "person added",
    "access changed",
    "sign-in link issued",
    "password set",
    "token issued",
    "token revoked",
)
DEAD_LINK = "This link has been used, replaced or has expired. Ask for a new one."
_LINK_LIFE = timedelta(days=7)

_TOKEN_OWNER = """
    SELECT id, username, is_superuser FROM trials_user WHERE is_active
    AND id = (SELECT user_id FROM trials_apitoken WHERE secret_hash = %s AND revoked_at IS NULL)
"""


class _Owner(msgspec.Struct):
    """A row of `_TOKEN_OWNER`. The fields are in the order of `User`'s, as `from_db` requires."""

    id: int
    is_superuser: bool
    username: str
    is_active: bool = True
    recruited: None = None


def owner_of_token(secret: str) -> User | None:
    owner = sql.first_row(_Owner, _TOKEN_OWNER, [hash_secret(secret)])
    return User.from_db(DEFAULT_DB_ALIAS, owner.__struct_fields__, msgspec.structs.astuple(owner)) if owner else None


def usable_link(secret: str) -> SignInLink | None:
    links = SignInLink.objects.filter(secret_hash=hash_secret(secret), expires_at__gt=timezone.now())
    usable = Q(user__is_active=True) if _admins().exists() else Q(user__is_active=True) | Q(user=None)
    return links.filter(usable).select_related("user").first()


def own_tokens(person: User) -> QuerySet[ApiToken]:
    return person.tokens.filter(revoked_at=None).order_by("-created_at")


def _admins() -> QuerySet[User]:
    return User.objects.filter(Q(groups__name=Role.ADMIN) | Q(is_superuser=True), is_active=True)


def coordinators() -> QuerySet[User]:
    return User.objects.filter(groups__name=Role.COORDINATOR, is_active=True).order_by("username")


def dormant_grantees(corpus: Corpus) -> QuerySet[User]:
    """Return the people who have a grant but are now inactive or not coordinators."""
    return corpus.coordinators.exclude(pk__in=coordinators()).order_by("username")


def has_colleagues(person: User) -> bool:
    """Return whether anyone else has a role other than annotator."""
    beyond_reading = (Role.COORDINATOR, Role.AUTHOR, Role.ADMIN)
    return User.objects.filter(groups__name__in=beyond_reading).exclude(pk=person.pk).exists()


@transaction.atomic
def create_user(*, actor: User | None, username: str, roles: Iterable[str]) -> User:
    access.require_role(actor, Role.ADMIN)
    user = User(username=User.normalize_username(username.strip()))
    user.set_unusable_password()
    try:
        user.clean_fields(exclude=["folded_name", "signed_out_at", "recruited", "past_id_hash"])
    except ValidationError:
        raise InputError(
            f"{quoted(username)} cannot be a username. Use up to 150 letters, digits and @ . + - _"
        ) from None
    try:
        user.save()
    except IntegrityError:
        raise ConflictError(f"The username {quoted(username)} is taken.") from None
    _set_roles(user, roles)
    log.record(actor=actor, action="person added", subject=user, detail=", ".join(sorted(user.roles)))
    return user


def create_reader(*, recruited: bool = False) -> User:
    """Create an account with a random name, for use in one study."""
    user = create_user(actor=None, username=f"reader-{secrets.token_hex(5)}", roles=[Role.ANNOTATOR])
    if recruited:
        user.recruited = True
        user.save(update_fields=["recruited"])
    return user


@transaction.atomic
def change_access(*, actor: User, user: User, roles: Iterable[str], active: bool, opened_hash: str = "") -> None:
    access.require_role(actor, Role.ADMIN)
    user = User.objects.select_for_update(no_key=True).get(pk=user.pk)
    require_unchanged(f"{user}'s access", opened_hash=opened_hash, present_hash=user.access_hash)
    # Also on reactivation, because release 0.1 left a deactivated person's links and tokens in place.
    if not (active and user.is_active):
        _revoke_credentials(user)
    user.is_active = active
    user.is_superuser = False
    user.save(update_fields=["is_active", "is_superuser"])
    _set_roles(user, roles)
    # A coordinator has seen the invite link and may have used it, and must not gain the new roles that way.
    if user.roles != {Role.ANNOTATOR} and SignInLink.objects.filter(user=user, is_invite=True).exists():
        _revoke_credentials(user, password_too=True)
    if not _admins().exists():
        raise ConflictError("The bench needs one active admin. Make someone else an admin first.")
    detail = ", ".join(sorted(user.roles)) if active else "deactivated"
    log.record(actor=actor, action="access changed", subject=user, detail=detail)


def _revoke_credentials(user: User, *, password_too: bool = False) -> None:
    """Permanently end all of a person's sign-ins, links and tokens."""
    SignInLink.objects.filter(user=user).delete()
    user.tokens.filter(revoked_at=None).update(revoked_at=timezone.now())
    repeats.forget(user)
    user.signed_out_at = timezone.now()
    user.save(update_fields=["signed_out_at"])
    if password_too:
        user.set_unusable_password()
        user.save(update_fields=["password"])


def _set_roles(user: User, roles: Iterable[str]) -> None:
    user.groups.set([Group.objects.get_or_create(name=Role(role).value)[0] for role in roles])
    vars(user).pop("roles", None)


@transaction.atomic
def issue_link(*, actor: User | None, user: User) -> str:
    """Return a new one-time sign-in link, which replaces any earlier one."""
    access.require_role(actor, Role.ADMIN)
    if not user.is_active:
        raise ConflictError(f"{user} is deactivated. Activate them in the admin site first.")
    log.record(actor=actor, action="sign-in link issued", subject=user)
    SignInLink.objects.filter(user=user).delete()
    return _new_link(user)


def issue_first_admin_link() -> str | None:
    return None if _admins().exists() else _new_link(None)


def issue_invite(*, user: User, life: timedelta) -> str:
    """Return a link that can be reused until it expires, and lock out anyone who used an earlier one."""
    _revoke_credentials(user, password_too=True)
    return _new_link(user, life, is_invite=True)


def _new_link(user: User | None, life: timedelta = _LINK_LIFE, *, is_invite: bool = False) -> str:
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.create(
        user=user, secret_hash=hash_secret(secret), expires_at=timezone.now() + life, is_invite=is_invite
    )
    return f"{settings.REVBENCH_URL}/link/{secret}/"


def use_link(*, link: SignInLink) -> None:
    # If two requests race with one link, only the one that deletes it succeeds.
    if not link.is_invite and not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        raise NotFoundError(DEAD_LINK)


@transaction.atomic
def create_first_admin(*, link: SignInLink, username: str, password: str) -> User:
    use_link(link=link)
    SignInLink.objects.filter(user=None).delete()
    user = create_user(actor=None, username=username, roles=[Role.ADMIN])
    set_password(user=user, password=password)
    return user


@transaction.atomic
def set_password(*, user: User, password: str) -> None:
    user.set_password(password)
    user.save(update_fields=["password"])
    log.record(actor=user, action="password set", subject=user)


@transaction.atomic
def issue_token(*, actor: User | None, user: User, label: str = "") -> str:
    """Create an API token and return its secret, which is never stored."""
    if not user.is_active:
        raise ConflictError(f"{user} is deactivated. Activate them in the admin site first.")
    secret = f"rb_{secrets.token_urlsafe(32)}"
    token = ApiToken.objects.create(user=user, label=label, hint=secret[:7], secret_hash=hash_secret(secret))
    log.record(actor=actor, action="token issued", subject=user, detail=str(token))
    return secret


@transaction.atomic
def revoke_token(*, actor: User, token: ApiToken) -> None:
    if token.user_id != actor.pk:
        access.require_role(actor, Role.ADMIN)
    if ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        repeats.forget(token.user)
        log.record(actor=actor, action="token revoked", subject=token.user, detail=str(token))
