"""The admin site's class, and the base of its model admins."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from django.contrib import admin, messages
from django.contrib.auth.views import redirect_to_login
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst

from trials import access
from trials.core.errors import InputError
from trials.errors import NotFoundError
from trials.models import Role, User
from trials.presentation.forms import confirm_deletion
from trials.services.operations import pruning, purging
from trials.services.operations.deleting import Deletion

Row = TypeVar("Row", bound=Model)

_MAX_SEARCH_WORDS = 100


class BenchAdminSite(admin.AdminSite):
    site_header = site_title = "Decision Revision Bench"
    index_title = "Admin"
    enable_nav_sidebar = False

    def __init__(self) -> None:
        super().__init__()
        self.disable_action("delete_selected")

    def has_permission(self, request: HttpRequest) -> bool:
        if request.user.is_authenticated:
            access.require_role(request.user, Role.AUTHOR)
        return request.user.is_authenticated

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        order = list(self._registry)
        for app in apps:
            app["models"].sort(key=lambda entry: order.index(entry["model"]))
        return apps

    def get_urls(self) -> list[Any]:
        return [path("storage/", self.admin_view(self.storage), name="storage"), *super().get_urls()]

    def storage(self, request: HttpRequest) -> HttpResponse:
        context = {
            "title": "Storage",
            "usage": pruning.usage(person(request)),
            "runs": pruning.largest_runs(person(request)),
            "total": purging.database_bytes(),
        }
        return render(request, "admin/trials/storage.html", self.each_context(request) | context)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect_to_login(request.GET.get("next", "/admin/"))

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account")


class ReadOnlyAdmin(admin.ModelAdmin[Row]):
    """A read-only list for one role. A subclass that edits replaces the stock views with ones that call services."""

    role = Role.AUTHOR
    can_add = False
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def has_module_permission(self, request: HttpRequest) -> bool:
        return access.has_role(request.user, self.role)

    def has_view_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        access.require_role(person(request), self.role)
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.can_add and access.has_role(request.user, self.role)

    def has_change_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return False

    def get_queryset(self, request: HttpRequest) -> Any:
        access.require_role(person(request), self.role)
        return super().get_queryset(request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Allow only the listed filters. Filtering on an answer or a hash would leak a key with no exposure."""
        offered = {name if isinstance(name, str) else getattr(name, "parameter_name", "") for name in self.list_filter}
        return lookup.removesuffix("__exact").removesuffix("__id") in offered

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"title": capfirst(str(self.opts.verbose_name_plural))})

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        if len(search_term.split()) > _MAX_SEARCH_WORDS:  # Each word deepens the query, and SQLite has a limit.
            raise InputError(f"Search for {_MAX_SEARCH_WORDS} words at most.")
        return super().get_search_results(request, queryset, search_term)

    def row(self, request: HttpRequest, object_id: str) -> Row:
        found = self.get_object(request, object_id)
        if found is None:
            raise NotFoundError(access.NOTHING_HERE)
        return found

    def route(self, view: Callable[..., Any]) -> URLPattern:
        """Return the route of a view on one row, named after the view."""
        name = view.__name__
        url_name = f"{self.opts.app_label}_{self.opts.model_name}_{name}"
        return path(f"<object_id>/{name}/", self.admin_site.admin_view(view), name=url_name)

    def page(self, request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
        shared = self.admin_site.each_context(request) | {"opts": self.opts, "title": title}
        return render(request, f"admin/trials/{template}.html", shared | context)

    def confirm(self, request: HttpRequest, row: Row, deletion: Deletion) -> HttpResponse:
        prefix = f"admin:{self.opts.app_label}_{self.opts.model_name}"
        return confirm_deletion(
            request,
            deletion,
            title=str(row),
            back=reverse(f"{prefix}_change", args=[row.pk]),
            onward=f"{prefix}_changelist",
            show=lambda context: self.page(request, "delete", f"Delete {row}", **context),
        )

    def done(self, request: HttpRequest, message: str, row: Row | None = None) -> HttpResponse:
        """Show a success message on the row's page, or on the list if there is no row."""
        messages.success(request, message)
        prefix = f"admin:{self.opts.app_label}_{self.opts.model_name}"
        return redirect(f"{prefix}_change", row.pk) if row else redirect(f"{prefix}_changelist")


def person(request: HttpRequest) -> User:
    return cast(User, request.user)
