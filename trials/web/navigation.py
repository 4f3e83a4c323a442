"""The menu: a few groups that follow a person's roles, and under them the pages of the group that they are in."""

from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse
from django.utils.functional import SimpleLazyObject

from trials.access import has_role, is_blind
from trials.models import Role, User
from trials.services.studies import study_queries


class Page(NamedTuple):
    title: str
    # Of its route.
    name: str
    about: str
    # Any one of these opens it. With none, everyone is offered it.
    roles: tuple[Role, ...] = ()
    # It names the arms and what is expected of them, which would colour a seated reader's answers.
    names_arms: bool = False


class Link(NamedTuple):
    title: str
    url: str
    about: str = ""
    current: bool = False


class Group(NamedTuple):
    title: str
    links: list[Link]

    @property
    def url(self) -> str:
        return self.links[0].url

    @property
    def current(self) -> bool:
        return any(link.current for link in self.links)


_COORDINATOR = (Role.COORDINATOR,)
_AUTHOR = (Role.AUTHOR,)
_MY_TRIALS = Page("My trials", "my-trials", "Your own trials and scores")
_GUIDES = (
    Page("The task", "guide", "How to answer, through a worked example"),
    Page("Threads", "thread-guide", "The same for a chat with no labels"),
)
_GROUPS = {
    "Practice": (Page("Read", "read", "Answer a trial, and see its score and key", names_arms=True), _MY_TRIALS),
    "Research": (
        Page("Studies", "studies", "Have people read blind", _COORDINATOR),
        Page("Runs", "runs", "Put a model and its memories through a protocol", _COORDINATOR),
        Page("Compare", "compare", "Set finished studies and runs side by side", _COORDINATOR),
    ),
    "Corpora": (
        Page("Checks", "checks", "Whether a corpus is sound, and how far each memory gets", names_arms=True),
        Page("Bench", "bench", "A history with its key and the solver's reasoning", _AUTHOR),
        Page("Export", "export", "Download a corpus", _AUTHOR),
    ),
    "Guide": (*_GUIDES, Page("Proposed evaluation", "protocol", "A design that is up for review", names_arms=True)),
    "Admin": (Page("Admin site", "admin:index", "Edit corpora, and as an admin, people and endpoints", _AUTHOR),),
}


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Lazy, so that a fragment without the header costs no query."""
    seats = SimpleLazyObject(lambda: _seats(request))
    user = request.user
    return {
        "navigation": SimpleLazyObject(lambda: _groups(request, seats)),
        "is_blind": SimpleLazyObject(lambda: isinstance(user, User) and is_blind(user)),
        "recruits_place": SimpleLazyObject(
            lambda: isinstance(user, User) and user.recruited and study_queries.made_for(user)
        ),
    }


def _seats(request: HttpRequest) -> list[str]:
    """The slugs of the studies in which the person is a reader."""
    if not request.user.is_authenticated:
        return []
    return list(study_queries.seats_held_by(request.user).values_list("study__slug", flat=True))


def _groups(request: HttpRequest, seats: Any) -> list[Group]:
    if not isinstance(request.user, User):
        return []
    offered = _offered(request.user, list(seats))
    # One address may begin with another, as that of Compare does with that of Studies.
    within = (link.url for links in offered.values() for link in links if request.path.startswith(link.url))
    current = max(within, key=len, default=None)
    return [
        Group(title, [link._replace(current=link.url == current) for link in links])
        for title, links in offered.items()
        if links
    ]


def _offered(person: User, seats: list[str]) -> dict[str, list[Link]]:
    if place := study_queries.made_for(person) if person.recruited else None:
        own_study = [Link("Your study", reverse("place", args=[place.study.slug]))]
        return {"Your study": own_study, "Guide": list(map(_link, _GUIDES))}
    groups = {
        title: [_link(page) for page in pages if _is_offered(page, person, is_seated=bool(seats))]
        for title, pages in _GROUPS.items()
    }
    if not seats:
        return groups
    places = [Link(f"Study {slug}", reverse("place", args=[slug]), "Go on with your trials") for slug in seats]
    return {"Your study": places + groups.pop("Practice")} | groups


def _is_offered(page: Page, person: User, *, is_seated: bool) -> bool:
    is_allowed = not page.roles or any(has_role(person, role) for role in page.roles)
    return is_allowed and not (is_seated and page.names_arms)


def _link(page: Page) -> Link:
    return Link(page.title, reverse(page.name), page.about)
