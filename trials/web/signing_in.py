"""Signing in: by password, as a study's reader, and again after a sign-in has expired."""

import re
from typing import Any
from uuid import UUID

from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare

from trials.models import Participant, TrialSession, User
from trials.presentation.requests import page_before
from trials.services.studies import study_queries

# In the session: by study, the id and the session hash of each reader's account that this browser has signed in to.
_READERS = "readers"
# It outlives the session, and says whether this browser's reader came by an "invite" or from a "platform".
_CAME_BY = "came_by"
_YEAR_SECONDS = 365 * 24 * 3600
_STUDY_PAGE = re.compile(r"/take-part/|/read/(?P<trial>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/")
_WAYS_BACK_IN = {
    "invite": "Open your invite link again",
    "platform": "Open the study again from the site on which you found it",
    "study": "Open your invite link again, or the study from the site on which you found it",
}


def sign_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")


def sign_in_reader(request: HttpRequest, place: Participant, response: HttpResponse) -> HttpResponse:
    """Sign in to an account that was made for one study, and stay signed in to those of other studies."""
    readers = request.session.get(_READERS, {})
    csrf_secret = request.META.get("CSRF_COOKIE")
    sign_in(request, place.user)
    request.session[_READERS] = readers | {place.study.slug: [place.user_id, place.user.get_session_auth_hash()]}
    if csrf_secret:  # Signing in makes a new one. The old one identifies this browser, and other tabs' forms need it.
        request.META["CSRF_COOKIE"] = csrf_secret
    came_by = "invite" if place.invited else "platform"
    response.set_cookie(_CAME_BY, came_by, _YEAR_SECONDS, secure=request.is_secure(), httponly=True, samesite="Lax")
    return response


def reader_of(request: HttpRequest, slug: str | None) -> User | None:
    """The account that this browser has signed in to for a study."""
    user_id, session_hash = request.session.get(_READERS, {}).get(slug, (None, ""))
    user = User.objects.filter(pk=user_id, is_active=True).first() if user_id else None
    return user if user and constant_time_compare(user.get_session_auth_hash(), session_hash) else None


def switch_reader(request: HttpRequest, slug: str | None, trial_id: UUID | None) -> None:
    """In a browser that is in several studies, act as the reader of the one that the address is about."""
    if len(request.session.get(_READERS, ())) < 2:
        return
    if trial_id and (trial := TrialSession.objects.filter(pk=trial_id).select_related("reader").first()):
        place = study_queries.made_for(trial.reader)
        slug = place.study.slug if place else None
    request.user = reader_of(request, slug) or request.user


def way_back_in(request: HttpRequest, path: str) -> str | None:
    """What to tell a signed-out reader who has no password. `path` is the page that they wanted."""
    if came_by := request.COOKIES.get(_CAME_BY):
        return _WAYS_BACK_IN.get(came_by)
    page = _STUDY_PAGE.match(path)
    if page and page["trial"]:
        trial = TrialSession.objects.filter(pk=page["trial"]).select_related("reader").first()
        if trial is None or study_queries.made_for(trial.reader) is None:
            return None
    return _WAYS_BACK_IN["study"] if page else None


class SignInView(LoginView):
    """It also passes on a form that is being held, and offers to send that once the person is signed in."""

    template_name = "pages/sign_in.html"

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "held" in request.POST and "username" not in request.POST:  # They say that they signed in elsewhere.
            return hold_form(request)
        return super().post(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        more = {
            "way_back_in": way_back_in(self.request, self.get_redirect_url()),
            "held": self.request.POST.get("held"),
        }
        return super().get_context_data(**kwargs) | more

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        if "held" in self.request.POST:
            response = hold_form(self.request, status=200)
        response.delete_cookie(_CAME_BY)
        return response


def hold_form(request: HttpRequest, status: int = 403) -> HttpResponse:
    """Give a form's entries back inside a page, when its sender is signed out or has signed in anew since it was drawn.

    Nothing is stored, and nothing is sent on until the person presses a button.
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
