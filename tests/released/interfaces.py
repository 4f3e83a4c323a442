"""Lists what programs may rely on, one fact a line, so that a later release can be held to every line.

It imports only Django and the public names, because it also runs inside the release that is being recorded.
"""

import inspect
import re

from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver
from drf_spectacular.generators import SchemaGenerator

from trials import core

# Marks a line that is a demand on programs. A later release may drop such a line, and may not add one.
NEEDS = " needs "


def promises():
    return sorted({*_routes(get_resolver(), "/"), *_api(), *_commands(), *_public_names()})


def shown_in(manual, facts):
    """The facts whose route, field, flag or name the manual shows. No other is a promise."""
    words = set(re.findall(r"[\w-]+", manual))
    return {fact for fact in facts if _is_shown(fact, manual, words)}


def _is_shown(fact, manual, words):
    kind, subject, *rest = fact.split(" ")
    if kind == "route":  # The API's routes have facts of their own.
        return f"`{subject}`" in manual
    if kind == "api":
        return rest[1] != "has" or rest[2].rpartition(".")[2] in words
    if kind == "command" and rest and rest[0].startswith("-"):
        return rest[0] in words
    return subject.rpartition(".")[2] in words


def _routes(resolver, prefix):
    for entry in resolver.url_patterns:
        route = prefix + str(entry.pattern).strip("^$")
        if isinstance(entry, URLResolver):
            yield from _routes(entry, route)
        else:
            yield f"route {re.sub(r'<[^>]*>', '<>', route)}"


def _api():
    schema = SchemaGenerator().get_schema(public=True)
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            name = f"api {method.upper()} {path}"
            yield from (f"{name} answers {status}" for status in operation["responses"])
            yield from (f"{name} takes {parameter['name']}" for parameter in operation.get("parameters", ()))
            yield from (f"{name} has {field}" for field in _fields(operation, schema, ""))


def _fields(node, schema, path):
    """The path of every property of an operation's bodies. The names of the schemas are no promise."""
    if isinstance(node, list):
        for item in node:
            yield from _fields(item, schema, path)
    elif isinstance(node, dict):
        if "$ref" in node:
            yield from _fields(schema["components"]["schemas"][node["$ref"].rpartition("/")[2]], schema, path)
        for name, child in node.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from _fields(child, schema, f"{path}.{name}")
        yield from _fields([child for key, child in node.items() if key != "properties"], schema, path)


def _commands():
    for name in (name for name, app in get_commands().items() if app == "trials"):
        actions = load_command_class("trials", name).create_parser("revbench", name)._actions
        yield f"command {name}"
        for action in actions:
            if action.required:
                yield f"command {name}{NEEDS}{(action.option_strings or [action.metavar])[0]}"
            for flag in action.option_strings:
                yield f"command {name} {flag} defaults to {action.default}"
                yield from (f"command {name} {flag} takes {choice}" for choice in action.choices or ())


def _public_names():
    yield from (f"arm {name}" for name in core.ARMS)
    for name in core.__all__:
        value = getattr(core, name)
        yield f"name {name}"
        if inspect.isfunction(value):
            yield from _parameters(name, value)
        elif inspect.isclass(value):
            for member in (member for member in dir(value) if not member.startswith("_")):
                yield f"name {name}.{member}"
                if inspect.isfunction(method := getattr(value, member)):
                    yield from _parameters(f"{name}.{member}", method)


def _parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"name {name} argument {position} is {parameter.name}"
        if parameter.default is parameter.empty:
            yield f"name {name}{NEEDS}{parameter.name}"
        else:
            yield f"name {name} argument {parameter.name} defaults to {parameter.default!r}"
