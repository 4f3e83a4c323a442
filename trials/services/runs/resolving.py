"""Turns what a person asked for into all that a run freezes. Nothing is stored here."""

from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from trials.core.errors import InputError, quoted
from trials.core.memory.built_in import ARMS
from trials.core.runs.frozen import CorpusStamp, Frozen
from trials.core.runs.prompts import prompts_for
from trials.core.runs.protocol import RunProtocol, complete, read_run_protocol
from trials.core.runs.settings import Chat, Service
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.suite_files import TABLE_SUFFIXES, load_suite
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.checks.tally import recipe
from trials.core.tasks.revision.files.corpus import load_corpus
from trials.models import CorpusVersion, Endpoint, User
from trials.queries import arms, corpora, planning, runs

S = TypeVar("S", bound=Service)

_ADMINS_ALONE = ("base_url", "api_key_env", "model")
# For each service, the kinds of endpoint that can be it, and what the protocol then calls it.
_KINDS: dict[str, dict[str, str | None]] = {
    "worker": {"chat": None},
    "memory": {"hindsight": "hindsight"},
    "reviewer": {"chat": "llm", "jev": "jev"},
}


def for_person(person: User, document: Any) -> Frozen:
    """From the browser or the API: no address, no variable's name and no path may be given."""
    protocol = read_run_protocol(document)
    for name in _KINDS:
        if given := [key for key in _ADMINS_ALONE if getattr(getattr(protocol, name), key, None) is not None]:
            raise InputError(f'$.{name}.{given[0]}: only an admin sets this. Give {{"endpoint": NAME}} instead.')
    protocol = _with_endpoints(protocol)
    reviewer = protocol.reviewer
    if any(map(protocol.reviews, protocol.columns)) and not (
        reviewer and (reviewer.endpoint or reviewer.kind == "llm")
    ):
        raise InputError('$.reviewer: these modes need one. Give {"endpoint": NAME}, or leave those modes out.')
    if protocol.worker.endpoint is None or protocol.source is not None:
        raise InputError(
            '$.worker: give {"endpoint": NAME}.' if protocol.source is None else "$.source: store the suite first."
        )
    protocol = complete(protocol)
    if protocol.task == "recall":
        return _on_stored_suite(protocol)
    return _on_stored(protocol, planning.usable_corpus(person, protocol.corpus).current)


def for_command(document: Any, folder: Path) -> tuple[Frozen, core.Corpus | None]:
    """From a file, whose paths are relative to `folder`. Also returns a corpus that has yet to be imported."""
    protocol = complete(_with_endpoints(read_run_protocol(document)))
    if protocol.task == "recall":
        path = _file(protocol.suite, folder)
        return _on_suite_file(protocol, path, folder) if path else _on_stored_suite(protocol), None
    if (path := _file(protocol.corpus, folder)) is None:
        return _on_stored(protocol, corpora.managed(None, protocol.corpus).current), None
    content = load_corpus(path)
    arms.require_known(protocol.arms)
    return _on_corpus(protocol, CorpusStamp(content.name, content.status, content.content_hash())), content


def afresh(frozen: Frozen) -> Frozen:
    """What a frozen run would be if it were made now, from today's endpoints, prompts and scorer."""
    corpus = replace(frozen.corpus, recipe=_recipe(frozen.protocol)) if frozen.corpus else None
    protocol = complete(_with_endpoints(frozen.protocol))
    return Frozen(protocol, prompts_for(protocol.task), frozen.suite, corpus)


def _file(name_or_path: str, folder: Path) -> Path | None:
    if not name_or_path.isprintable():
        raise InputError(
            f"{quoted(name_or_path)} holds a control character. In TOML, write a path with / or in single quotes."
        )
    path = folder / name_or_path
    looks_like_one = "/" in name_or_path or path.suffix.lower() in (".json", *TABLE_SUFFIXES)
    return path if looks_like_one or (len(name_or_path) < 200 and path.is_file()) else None


def _on_suite_file(protocol: RunProtocol, path: Path, folder: Path) -> Frozen:
    notices: list[str] = []
    suite = load_suite(path, folder / protocol.source if protocol.source else None, protocol.encoding, notices.append)
    return _on_suite(protocol, suite, notices)


def _on_stored_suite(protocol: RunProtocol) -> Frozen:
    suite = runs.stored_suite(protocol.suite)
    notices = runs.suite_notices(protocol.suite)
    if protocol.encoding or protocol.source:
        notices.append('The suite is a stored one, so the protocol\'s "encoding" and "source" change nothing.')
    return _on_suite(protocol, suite, notices)


def _on_suite(protocol: RunProtocol, suite: Suite, notices: list[str]) -> Frozen:
    # The content is frozen, so moving its file changes nothing.
    protocol = replace(protocol, suite=suite.name, source=None)
    return Frozen(protocol, prompts_for("recall"), suite=suite, notices=tuple(notices))


def _on_stored(protocol: RunProtocol, version: CorpusVersion) -> Frozen:
    arms.require_known(protocol.arms, version)
    return _on_corpus(protocol, CorpusStamp(version.corpus.name, version.status, version.content_hash))


def _on_corpus(protocol: RunProtocol, stamp: CorpusStamp) -> Frozen:
    stamp = replace(stamp, recipe=_recipe(protocol))
    return Frozen(replace(protocol, corpus=stamp.name), prompts_for("revision"), corpus=stamp)


def _recipe(protocol: RunProtocol) -> str:
    return recipe(ARMS[name] for name in protocol.arms if name in ARMS)


def _with_endpoints(protocol: RunProtocol) -> RunProtocol:
    services = {name: getattr(protocol, name) for name in _KINDS}
    return replace(protocol, **{name: _filled(name, service) for name, service in services.items() if service})


def _filled(name: str, service: S) -> S:
    if service.endpoint is None:
        return service
    usable = {endpoint.name: endpoint for endpoint in Endpoint.objects.filter(in_use=True, kind__in=_KINDS[name])}
    if service.endpoint not in usable:
        offered = (
            f"Those that can are: {', '.join(usable)}." if usable else "An admin registers them in the admin site."
        )
        raise InputError(f"$.{name}.endpoint: no endpoint {quoted(service.endpoint)} can be the {name}. {offered}")
    endpoint = usable[service.endpoint]
    fields: dict[str, Any] = {"base_url": endpoint.base_url or None, "api_key_env": endpoint.api_key_env or None}
    if isinstance(service, Chat):
        fields["model"] = endpoint.model or None
    if kind := _KINDS[name][endpoint.kind]:
        fields["kind"] = kind
    return replace(service, **fields)
