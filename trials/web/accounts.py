"""Signing in, passwords and API tokens."""

from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import BaseUserCreationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.signals import user_login_failed
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from trials.errors import NotFoundError
from trials.models import SignInLink, User
from trials.presentation.requests import SignedInRequest, valid_or_refused
from trials.services import people
from trials.services.studies import study_queries
from trials.web.signing_in import sign_in, sign_in_reader
from trials.web.throttling import A_LINK

# Set while a person who came by link may choose a password without giving the old one.
_CAME_BY_LINK = "came_by_link"
_PASSWORD_ADVICE = "At least 8 characters, and not a common one."


class FirstAdminForm(BaseUserCreationForm[User]):
    class Meta:
        model = User
        fields = ("username",)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["username"].help_text = self.fields["password2"].help_text = ""
        self.fields["password1"].help_text = _PASSWORD_ADVICE


class TokenForm(forms.Form):
    label = forms.CharField(max_length=80, required=False, label="What it is for")


@login_not_required
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, because chat programs open links to preview them."""
    link = people.usable_link(secret)
    if link is None:
        user_login_failed.send(__name__, credentials={"username": A_LINK}, request=request)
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
        sign_in(request, link.user)
    request.session[_CAME_BY_LINK] = True
    if not link.is_invite and not link.user.has_usable_password():
        messages.info(request, "You are signed in. To come back without a new link, set a password under Account.")
    return onward


def _create_first_admin(request: HttpRequest, link: SignInLink) -> HttpResponse:
    form = FirstAdminForm(request.POST if request.method == "POST" else None)
    if not form.is_valid():
        return render(request, "pages/first_admin.html", {"form": form})
    entered = form.cleaned_data
    sign_in(
        request,
        people.create_first_admin(link=link, username=entered["username"], password=entered["password1"]),
    )
    return redirect("home")


def account(request: SignedInRequest, new_token: str | None = None) -> HttpResponse:
    context = {
        "password_form": _password_form(request),
        "token_form": TokenForm(),
        "tokens": people.own_tokens(request.user),
        "new_token": new_token,
    }
    return render(request, "pages/account.html", context)


def _password_form(request: SignedInRequest) -> forms.Form:
    knows_none = request.session.get(_CAME_BY_LINK) or not request.user.has_usable_password()
    form = (SetPasswordForm if knows_none else PasswordChangeForm)(request.user, _posted(request, "new_password1"))
    form.fields["new_password1"].help_text = _PASSWORD_ADVICE
    form.fields["new_password2"].help_text = ""
    return form


def _posted(request: HttpRequest, field: str) -> Any:
    return request.POST if field in request.POST else None


@require_POST
def set_password(request: SignedInRequest) -> HttpResponse:
    form = _password_form(request)
    if not form.is_valid():
        return account(request)
    people.set_password(user=request.user, password=form.cleaned_data["new_password1"])
    auth.update_session_auth_hash(request, request.user)
    request.session.pop(_CAME_BY_LINK, None)
    messages.success(request, "Your password is set.")
    return redirect("account")


@require_POST
def create_token(request: SignedInRequest) -> HttpResponse:
    label = valid_or_refused(TokenForm(request.POST))["label"]
    return account(request, people.issue_token(actor=request.user, user=request.user, label=label))


@require_POST
def revoke_token(request: SignedInRequest, token_id: int) -> HttpResponse:
    people.revoke_token(actor=request.user, token=get_object_or_404(people.own_tokens(request.user), pk=token_id))
    messages.success(request, "The token is revoked.")
    return redirect("account")
