"""The admin pages for people and their API tokens."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from trials import access
from trials.admin.base import ReadOnlyAdmin, person
from trials.core.errors import InputError
from trials.models import ApiToken, Role, User
from trials.presentation.forms import EditForm, posted
from trials.presentation.plain_words import refusals_shown_on
from trials.services import people
from trials.services.studies import closing, study_queries
from trials.services.studies.study_queries import seated_models


def _roles_field(help_text: str = "") -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        choices=Role.choices, widget=forms.CheckboxSelectMultiple, initial=[Role.ANNOTATOR], help_text=help_text
    )


class _NewPersonForm(forms.Form):
    username = forms.CharField(max_length=150)
    roles = _roles_field()


class _AccessForm(EditForm):
    roles = _roles_field("Any role beyond annotator ends a study's invite, so make such a person a sign-in link.")
    active = forms.BooleanField(required=False, help_text="Unticking ends their sign-ins, links and tokens for good.")


class _ErasureForm(forms.Form):
    who = forms.CharField(
        max_length=150,
        label="Name or platform id",
        help_text="A username, an id, or a coordinator's note on an invited reader.",
    )


class PersonAdmin(ReadOnlyAdmin[User]):
    role = Role.ADMIN
    can_add = True
    list_display = ("username", "role_names", "is_active", "last_login")
    list_filter = ("groups", "is_active")
    search_fields = ("username",)
    ordering = ("username",)

    def get_queryset(self, request: HttpRequest) -> Any:
        models = seated_models().values("user")
        everyone = super().get_queryset(request).filter(recruited=None).exclude(pk__in=models)
        erased = Q(is_active=False, username__startswith=closing.ERASED_NAME_PREFIX)
        return everyone.exclude(erased).prefetch_related("groups")

    @admin.display(description="roles")
    def role_names(self, user: User) -> str:
        return ", ".join(sorted(user.roles))

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return not lookup.startswith("password") and super().lookup_allowed(lookup, value, request)

    def get_urls(self) -> list[URLPattern]:
        erase = path("erase/", self.admin_site.admin_view(self.erase), name="trials_user_erase")
        return [erase, self.route(require_POST(self.link)), *super().get_urls()]

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        access.require_role(person(request), self.role)
        form = _NewPersonForm(posted(request))
        if form.is_valid():
            with refusals_shown_on(form):
                return self._show_link(request, people.create_user(actor=person(request), **form.cleaned_data))
        return self.page(request, "person", "Add a person", form=form)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        user = self.row(request, object_id)
        stored = {"roles": list(user.roles), "active": user.is_active, "opened_hash": user.access_hash}
        form = _AccessForm(posted(request), initial=stored)
        if form.is_valid():
            with refusals_shown_on(form):
                people.change_access(actor=person(request), user=user, **form.cleaned_data)
                return self.done(request, f"Saved {user}.")
        return self.page(request, "person", user.username, form=form, subject=user)

    def erase(self, request: HttpRequest) -> HttpResponse:
        """Erase a person after a confirmation. Both steps are POSTs, so that no address holds their id."""
        access.require_role(person(request), self.role)
        form = _ErasureForm(posted(request))
        found = []
        if form.is_valid():
            with refusals_shown_on(form):
                accounts = closing.accounts_of(form.cleaned_data["who"])
                if not accounts:
                    raise InputError("Nobody here has that name or id. Check the spelling, or they are erased already.")
                closing.require_someone_else(person(request), accounts)
                if request.POST.get("confirmed") == "yes":
                    closing.erase_person(actor=person(request), accounts=accounts)
                    return self.done(request, "The person is erased. Backups and downloaded files are not reached.")
                found = [(user, study_queries.places_of(user)) for user in accounts]
        return self.page(request, "erase", "Erase a person", form=form, found=found)

    def link(self, request: HttpRequest, object_id: str) -> HttpResponse:
        return self._show_link(request, self.row(request, object_id))

    def _show_link(self, request: HttpRequest, user: User) -> HttpResponse:
        link = people.issue_link(actor=person(request), user=user)
        return self.page(request, "link", f"Sign-in link for {user}", link=link)


class TokenAdmin(ReadOnlyAdmin[ApiToken]):
    role = Role.ADMIN
    list_display = fields = ("hint", "user", "label", "created_at", "revoked_at")
    list_select_related = ("user",)
    search_fields = ("user__username", "hint")
    actions = ("revoke",)

    @admin.action(description="Revoke the selected tokens")
    def revoke(self, request: HttpRequest, tokens: QuerySet[ApiToken]) -> None:
        for token in tokens:
            people.revoke_token(actor=person(request), token=token)
        messages.success(request, "The selected tokens are revoked.")
