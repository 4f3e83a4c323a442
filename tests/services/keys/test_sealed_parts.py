"""A sealed part reaches a view only from `services.keys`, which records the exposure."""

import importlib
import inspect
import typing

import grimp
import pytest

from trials.core.tasks.revision.corpus import DecisionKey, Sealed

VIEWS = ("trials.web", "trials.api", "trials.admin", "trials.presentation", "trials.templatetags")


def holds_a_key(kind, seen):
    """Whether a value of this type has a sealed part in it, however deep."""
    if kind in (Sealed, DecisionKey):
        return True
    parts = list(typing.get_args(kind))
    if inspect.isclass(kind) and kind.__module__.startswith("trials.") and kind not in seen:
        seen.add(kind)
        parts += inspect.get_annotations(kind).values()
    return any(holds_a_key(part, seen) for part in parts)


def givers_of_keys(module_name):
    """The module's public functions and methods that return a sealed part."""
    members = vars(importlib.import_module(module_name))
    own = [value for value in members.values() if getattr(value, "__module__", None) == module_name]
    methods = [method for kind in own if inspect.isclass(kind) for method in vars(kind).values()]
    for member in (*own, *methods):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_public = inspect.isfunction(function) and not function.__name__.startswith("_")
        if is_public and holds_a_key(inspect.get_annotations(function).get("return"), set()):
            yield f"{module_name}.{function.__qualname__}"


@pytest.fixture(scope="module")
def givers():
    """Those of every service and query that a view imports."""
    graph = grimp.build_graph("trials", cache_dir=None)
    views = [name for name in graph.modules if name.startswith(VIEWS)]
    imported = {name for view in views for name in graph.find_modules_directly_imported_by(view)}
    below = [name for name in imported if name.startswith(("trials.services", "trials.queries"))]
    return {giver for name in below for giver in givers_of_keys(name)}


def test_no_other_service_that_a_view_calls_returns_one(givers):
    assert {name for name in givers if not name.startswith("trials.services.keys.")} == set()


def test_the_search_finds_those_that_record_an_exposure(givers):
    assert {"trials.services.keys.showing.reveal", "trials.services.keys.showing.inspect"} <= givers
