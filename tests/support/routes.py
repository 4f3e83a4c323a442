"""Walks every route of the site, so that a new one is covered without anyone listing it."""

import re
from contextlib import contextmanager, nullcontext
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

from django.db import transaction
from django.test.signals import template_rendered
from django.urls import URLResolver, get_resolver

from tests.support.people import body_of

_PARAMETER = re.compile(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>")
_SIGNS_IN = "/link/<secret>/"
_SIGNS_OUT = ("/sign-out/", "/admin/logout/")


class Reply(NamedTuple):
    route: str
    method: str
    url: str
    status: int
    # The headers and the body.
    text: str


def patterns(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern).strip("^$")
        if isinstance(entry, URLResolver):
            yield from patterns(entry, route)
        elif route not in _SIGNS_OUT:
            yield route


def urls(route, values):
    """The route with each combination of `values`. An unknown parameter raises, and so fails the test.

    A key such as "runs/id" holds for the parameter `id` where it follows `runs/`.
    """
    choices = []
    for match in _PARAMETER.finditer(route):
        name = match[1] or match[2]
        segment_before = route[: match.start()].split("/")[-2]
        choices.append(values.get(f"{segment_before}/{name}") or values[name])
    return [_PARAMETER.sub("{}", route).format(*combination) for combination in product(*choices)]


@contextmanager
def _undone(is_deletion):
    """A deletion is rolled back, so that the other routes still find their rows."""
    with transaction.atomic() if is_deletion else nullcontext():
        yield
        if is_deletion:
            transaction.set_rollback(True)


def walk(client, values, queries=("",), never_post=()):
    """Yield each `Reply`. Empty POSTs go last, as some change things."""
    addresses = [(route, url) for route in patterns() for url in urls(route, values)]
    requests = [(route, "GET", url + query) for route, url in addresses for query in queries]
    requests += [(route, "OPTIONS", url) for route, url in addresses]
    requests += [(route, "POST", url) for route, url in addresses if url not in never_post and route != _SIGNS_IN]
    for route, method, url in requests:
        # The test client would copy the context of every template that is drawn, which takes longer than drawing it.
        with patch.object(template_rendered, "send", lambda **signal: None), _undone(route.endswith("/delete/")):
            reply = client.generic(method, url)
        yield Reply(route, method, url, reply.status_code, f"{dict(reply.headers)} {body_of(reply, 'replace')}")


def unreached(replies):
    """The routes that gave nobody 200. Where only a POST is allowed, an empty one need only find its row."""
    seen = {(reply.route, reply.method, reply.status) for reply in replies}
    reached = set()
    for route, method, status in seen:
        only_posts = (route, "GET", 405) in seen
        if (method, status) == ("GET", 200) or (method == "POST" and only_posts and status not in (403, 404, 405)):
            reached.add(route)
    return set(patterns()) - reached
