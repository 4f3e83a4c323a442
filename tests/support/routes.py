"""Walks every route of the site, so that a new one is covered without anyone listing it."""

import re
from itertools import product
from unittest.mock import patch

from django.test.signals import template_rendered
from django.urls import URLResolver, get_resolver

from tests.support.people import body_of

_PARAMETER = re.compile(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>")


def patterns(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        route = prefix + str(entry.pattern).strip("^$")
        yield from patterns(entry, route) if isinstance(entry, URLResolver) else [route]


def urls(values):
    """Each route with each combination of `values`. An unknown parameter raises, and so fails the test."""
    for route in patterns():
        names = [first or second for first, second in _PARAMETER.findall(route)]
        for combination in product(*(values[name] for name in names)):
            yield _PARAMETER.sub("{}", route).format(*combination)


def walk(client, values, queries=("",), never_post=()):
    """Yield the method, URL, status and all the text of each reply. Empty POSTs go last, as some change things."""
    addresses = [url for url in urls(values) if not url.endswith(("/sign-out/", "/logout/"))]
    requests = [("GET", url + query) for url in addresses for query in queries]
    requests += [("OPTIONS", url) for url in addresses]
    requests += [("POST", url) for url in addresses if url not in never_post]
    for method, url in requests:
        # The test client would copy the context of every template that is drawn, which takes longer than drawing it.
        with patch.object(template_rendered, "send", lambda **signal: None):
            reply = client.generic(method, url)
        yield method, url, reply.status_code, f"{dict(reply.headers)} {body_of(reply, 'replace')}"
