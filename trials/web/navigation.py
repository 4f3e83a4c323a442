"""The menu: groups of pages, chosen by a person's roles."""

from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from trials.access import has_role, is_blind
from trials.models import Role, User
from trials.services.studies import study_queries


class _Page(NamedTuple):
    title: str
    route: str
    about: str
    # The page is offered to anyone with one of these roles, or to everyone if there are none.
    roles: tuple[Role, ...] = ()
    # Whether the page names the arms and what is expected of them, which would bias a seated reader.
    names_arms: bool = False


class _Link(NamedTuple):
    title: str
    url: str
    about: str = ""
    current: bool = False


class _Group(NamedTuple):
    title: str
    links: list[_Link]

    @property
    def url(self) -> str:
        return self.links[0].url

    @property
    def current(self) -> bool:
        return any(link.current for link in self.links)


_COORDINATOR = (Role.COORDINATOR,)
_AUTHOR = (Role.AUTHOR,)
_MY_TRIALS = _Page("My trials", "my-trials", "Your own trials and scores")
_GUIDES = (
    _Page("The task", "guide", "How to answer, through a worked example"),
    _Page("Threads", "thread-guide", "The same for a chat with no labels"),
)
_GROUPS = {
    "Practice": (_Page("Read", "read", "Answer a trial, and see its score and key", names_arms=True), _MY_TRIALS),
    "Research": (
        _Page("Studies", "studies", "Have people read blind", _COORDINATOR),
        _Page("Runs", "runs", "Put a model and its memories through a protocol", _COORDINATOR),
        _Page("Compare", "compare", "Set finished studies and runs side by side", _COORDINATOR),
    ),
    "Corpora": (
        _Page("Checks", "checks", "Whether a corpus is sound, and how far each memory gets", names_arms=True),
        _Page("Bench", "bench", "A history with its key and the solver's reasoning", _AUTHOR),
        _Page("Export", "export", "Download a corpus", _AUTHOR),
    ),
    "Guide": (*_GUIDES, _Page("Proposed evaluation", "protocol", "A design that is up for review", names_arms=True)),
    "Admin": (_Page("Admin site", "admin:index", "Edit corpora, and as an admin, people and endpoints", _AUTHOR),),
}


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Add the menu to a template's context. It is lazy, so that a fragment without the header costs no query."""
    user = request.user
    return {
        "navigation": SimpleLazyObject(lambda: _groups(request)),
        "is_blind": SimpleLazyObject(lambda: isinstance(user, User) and is_blind(user)),
        "recruits_place": SimpleLazyObject(
            lambda: isinstance(user, User) and user.recruited and study_queries.made_for(user)
        ),
    }


def _groups(request: HttpRequest) -> list[_Group]:
    if not isinstance(request.user, User):
        return []
    offered = _offered(request.user)
    # The longest prefix wins, since Compare's address begins with that of Studies.
    within = (link.url for links in offered.values() for link in links if request.path.startswith(link.url))
    current = max(within, key=len, default=None)
    return [
        _Group(title, [link._replace(current=link.url == current) for link in links])
        for title, links in offered.items()
        if links
    ]


def _offered(person: User) -> dict[str, list[_Link]]:
    if place := study_queries.made_for(person) if person.recruited else None:
        own_study = [_Link("Your study", reverse("place", args=[place.study.slug]))]
        return {"Your study": own_study, "Guide": list(map(_link, _GUIDES))}
    seats = list(study_queries.seats_held_by(person).values_list("study__slug", flat=True))
    groups = {
        title: [_link(page) for page in pages if _is_offered(page, person, is_seated=bool(seats))]
        for title, pages in _GROUPS.items()
    }
    if not seats:
        return groups
    places = [_Link(f"Study {slug}", reverse("place", args=[slug]), "Go on with your trials") for slug in seats]
    return {"Your study": places + groups.pop("Practice")} | groups


def _is_offered(page: _Page, person: User, *, is_seated: bool) -> bool:
    is_allowed = not page.roles or any(has_role(person, role) for role in page.roles)
    return is_allowed and not (is_seated and page.names_arms)


def _link(page: _Page) -> _Link:
    return _Link(page.title, reverse(page.route), page.about)
