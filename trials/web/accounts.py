"""Signing in by password, by link or as a study's reader, and the account page with its password and API tokens."""

import re
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, BaseUserCreationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.signals import user_login_failed
from django.contrib.auth.views import LoginView
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import constant_time_compare
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from trials.errors import NotFoundError
from trials.models import Participant, SignInLink, TrialSession, User
from trials.presentation.forms import SignedInRequest, page_before, posted, valid_or_refused
from trials.services import people
from trials.services.studies import study_queries
from trials.web.throttling import LINK_USERNAME

# Session key. It maps a study's slug to the id and session hash of the reader's account that this browser uses there.
_READERS_KEY = "readers"
# A cookie that outlives the session. It says whether the reader came by an "invite" or from a "platform".
_CAME_BY_COOKIE = "came_by"
# Session key, set while a person who signed in by link may choose a password without giving the old one.
_CAME_BY_LINK_KEY = "came_by_link"
_PASSWORD_ADVICE = "At least 8 characters, and not a common one."
_YEAR_SECONDS = 365 * 24 * 3600
_STUDY_PAGE = re.compile(r"/take-part/|/read/(?P<trial>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/")
_WAYS_BACK_IN = {
    "invite": "Open your invite link again",
    "platform": "Open the study again from the site on which you found it",
    "study": "Open your invite link again, or the study from the site on which you found it",
}


def _sign_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")


def sign_in_reader(request: HttpRequest, place: Participant, response: HttpResponse) -> HttpResponse:
    """Sign in to an account that was made for one study, and stay signed in to the accounts of other studies."""
    readers = request.session.get(_READERS_KEY, {})
    csrf_secret = request.META.get("CSRF_COOKIE")
    _sign_in(request, place.user)
    request.session[_READERS_KEY] = readers | {place.study.slug: [place.user_id, place.user.get_session_auth_hash()]}
    if csrf_secret:  # Undo the rotation at sign-in: the secret identifies this browser, and other tabs' forms need it.
        request.META["CSRF_COOKIE"] = csrf_secret
    came_by = "invite" if place.invited else "platform"
    secure = request.is_secure()
    response.set_cookie(_CAME_BY_COOKIE, came_by, _YEAR_SECONDS, secure=secure, httponly=True, samesite="Lax")
    return response


def reader_of(request: HttpRequest, slug: str | None) -> User | None:
    """Return the account that this browser has signed in to for the study, if that sign-in is still valid."""
    user_id, session_hash = request.session.get(_READERS_KEY, {}).get(slug, (None, ""))
    user = User.objects.filter(pk=user_id, is_active=True).first() if user_id else None
    return user if user and constant_time_compare(user.get_session_auth_hash(), session_hash) else None


def switch_reader(request: HttpRequest, slug: str | None, trial_id: UUID | None) -> None:
    """If the browser is signed in to several studies, set `request.user` to the reader for the requested one."""
    if len(request.session.get(_READERS_KEY, ())) < 2:
        return
    if trial_id and (trial := TrialSession.objects.filter(pk=trial_id).select_related("reader").first()):
        place = study_queries.made_for(trial.reader)
        slug = place.study.slug if place else None
    request.user = reader_of(request, slug) or request.user


def way_back_in(request: HttpRequest, path: str) -> str | None:
    """Return how a signed-out reader, who has no password, can get back to `path`. For anyone else return None."""
    if came_by := request.COOKIES.get(_CAME_BY_COOKIE):
        return _WAYS_BACK_IN.get(came_by)
    page = _STUDY_PAGE.match(path)
    if page and page["trial"]:
        trial = TrialSession.objects.filter(pk=page["trial"]).select_related("reader").first()
        if trial is None or study_queries.made_for(trial.reader) is None:
            return None
    return _WAYS_BACK_IN["study"] if page else None


class SignInView(LoginView):
    """The sign-in page. It carries along a form from `hold_form`, and offers to send it after the sign-in."""

    template_name = "pages/sign_in.html"

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "held" in request.POST and "username" not in request.POST:  # The person signed in from another tab.
            return hold_form(request)
        return super().post(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        hint = way_back_in(self.request, self.get_redirect_url())
        return super().get_context_data(way_back_in=hint, held=self.request.POST.get("held"), **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        if "held" in self.request.POST:
            response = hold_form(self.request, status=200)
        response.delete_cookie(_CAME_BY_COOKIE)
        return response


def hold_form(request: HttpRequest, status: int = 403) -> HttpResponse:
    """Return a page that holds a posted form's entries, when the sender's sign-in has ended or changed.

    Nothing is stored, and the form is sent again only when the person presses a button.
    """
    if "held" in request.POST:
        held = request.POST["held"]
    else:
        entries = [
            (name, value)
            for name, values in request.POST.lists()
            for value in values
            if name != "csrfmiddlewaretoken" and "password" not in name
        ]
        form = {"action": request.get_full_path(), "page": page_before(request) or "/", "entries": entries}
        held = signing.dumps(form | {"has_files": bool(request.FILES)}, salt=__name__, compress=True)
    try:
        form = signing.loads(held, salt=__name__)
    except signing.BadSignature:
        form = {"page": "/"}
    if request.user.is_authenticated:
        return render(request, "pages/held_form.html", form, status=status)
    context = {"form": AuthenticationForm(), "held": held, "way_back_in": way_back_in(request, str(form["page"]))}
    return render(request, "pages/sign_in.html", context, status=status)


class _FirstAdminForm(BaseUserCreationForm[User]):
    class Meta:
        model = User
        fields = ("username",)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["username"].help_text = self.fields["password2"].help_text = ""
        self.fields["password1"].help_text = _PASSWORD_ADVICE


class _TokenForm(forms.Form):
    label = forms.CharField(max_length=80, required=False, label="What it is for")


@login_not_required
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Sign in by a link. Only a POST uses the link up, because chat programs open links to preview them."""
    link = people.usable_link(secret)
    if link is None:
        user_login_failed.send(__name__, credentials={"username": LINK_USERNAME}, request=request)
        raise NotFoundError(people.DEAD_LINK)
    if link.user is None:
        return _create_first_admin(request, link)
    if request.method != "POST":
        return render(request, "pages/link.html", {"person": link.user, "is_invite": link.is_invite})
    people.use_link(link=link)
    wanted = request.GET.get("next", "")
    onward = redirect(wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else "home")
    if place := study_queries.made_for(link.user) if link.is_invite else None:
        sign_in_reader(request, place, onward)
    else:
        _sign_in(request, link.user)
    request.session[_CAME_BY_LINK_KEY] = True
    if not link.is_invite and not link.user.has_usable_password():
        messages.info(request, "You are signed in. To come back without a new link, set a password under Account.")
    return onward


def _create_first_admin(request: HttpRequest, link: SignInLink) -> HttpResponse:
    form = _FirstAdminForm(posted(request))
    if not form.is_valid():
        return render(request, "pages/first_admin.html", {"form": form})
    username, password = form.cleaned_data["username"], form.cleaned_data["password1"]
    _sign_in(request, people.create_first_admin(link=link, username=username, password=password))
    return redirect("home")


def account(request: SignedInRequest, new_token: str | None = None) -> HttpResponse:
    context = {
        "password_form": _password_form(request),
        "token_form": _TokenForm(),
        "tokens": people.own_tokens(request.user),
        "new_token": new_token,
    }
    return render(request, "pages/account.html", context)


def _password_form(request: SignedInRequest) -> forms.Form:
    needs_no_old_password = request.session.get(_CAME_BY_LINK_KEY) or not request.user.has_usable_password()
    data = request.POST if "new_password1" in request.POST else None
    form = (SetPasswordForm if needs_no_old_password else PasswordChangeForm)(request.user, data)
    form.fields["new_password1"].help_text = _PASSWORD_ADVICE
    form.fields["new_password2"].help_text = ""
    return form


@require_POST
def set_password(request: SignedInRequest) -> HttpResponse:
    form = _password_form(request)
    if not form.is_valid():
        return account(request)
    people.set_password(user=request.user, password=form.cleaned_data["new_password1"])
    auth.update_session_auth_hash(request, request.user)
    request.session.pop(_CAME_BY_LINK_KEY, None)
    messages.success(request, "Your password is set.")
    return redirect("account")


@require_POST
def create_token(request: SignedInRequest) -> HttpResponse:
    label = valid_or_refused(_TokenForm(request.POST))["label"]
    return account(request, people.issue_token(actor=request.user, user=request.user, label=label))


@require_POST
def revoke_token(request: SignedInRequest, token_id: int) -> HttpResponse:
    people.revoke_token(actor=request.user, token=get_object_or_404(people.own_tokens(request.user), pk=token_id))
    messages.success(request, "The token is revoked.")
    return redirect("account")
