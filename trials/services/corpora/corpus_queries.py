"""Reads corpora and their checks."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet
from msgspec.structs import replace

from trials import access
from trials.core.errors import quoted
from trials.core.formats import jsontext
from trials.core.memory.history import PublicHistory, Style
from trials.core.runs.protocol import chosen
from trials.core.tasks.revision.checks.preflight import TELLING_CHECKS, Checks, CheckVerdict
from trials.core.tasks.revision.corpus import no_such_history
from trials.core.tasks.revision.reference import REFERENCES
from trials.core.tasks.revision.scorer import built_in_recipe
from trials.errors import NotFoundError
from trials.models import CheckReport, Corpus, CorpusVersion, History, Role, User
from trials.services.operations.jobs import Progress, progress_of


def visible(person: User | None) -> QuerySet[Corpus]:
    return Corpus.objects.all() if person is None else Corpus.objects.filter(access.corpora_seen_by(person))


def current_versions(person: User) -> QuerySet[CorpusVersion]:
    versions = CorpusVersion.objects.filter(is_current=True, corpus__in=visible(person))
    return versions.select_related("corpus").order_by("-corpus__builtin", "corpus__name")


def for_practice(person: User) -> QuerySet[Corpus]:
    return Corpus.objects.filter(access.corpora_practised_by(person))


def open_for_practice(person: User, name: str) -> Corpus:
    corpus = named(for_practice(person), name)
    access.require_practice_open(person, corpus)
    return corpus


def named(corpora: QuerySet[Corpus], name: str) -> Corpus:
    corpus = corpora.filter(name=name).first() if name.isprintable() else None
    if corpus is None:
        raise NotFoundError(f"There is no corpus {quoted(name)} that you may use for this.")
    return corpus


def managed(person: User | None, name: str) -> Corpus:
    access.require_role(person, Role.AUTHOR)
    return named(visible(person), name)


def history_named(corpus: Corpus, name: str) -> History:
    """Return a history of the current version. The caller has checked access to the corpus."""
    histories = corpus.current.histories
    history = histories.filter(name=name).first()
    if history is None:
        raise NotFoundError(str(no_such_history(name, histories.values_list("name", flat=True)[:1000])))
    return history


def servable_names(corpus: Corpus) -> QuerySet[History, str]:
    return corpus.current.histories.exclude(scorable=False).values_list("name", flat=True)


def space_count(version: CorpusVersion) -> int:
    """Return how many spaces a memory needs to hold the whole version."""
    if version.style == "labelled":
        return version.history_count
    return len(set(version.histories.values_list("thread_name", flat=True)))


def usable_styles(person: User) -> dict[str, str]:
    """Return the style of each corpus that the person can use in a new study or run, by corpus name."""
    stored = dict(current_versions(person).filter(corpus__retired_at=None).values_list("corpus__name", "style"))
    return stored | dict.fromkeys(unstored_references(), "thread")


def unstored_references() -> list[str]:
    """Return the names of the reference corpora that nobody has used yet. Each is stored on first use."""
    stored = set(Corpus.objects.filter(name__in=REFERENCES).values_list("name", flat=True))
    return [name for name in REFERENCES if name not in stored]


def built_in(style: Style) -> Corpus | None:
    return Corpus.objects.filter(builtin=True, versions__is_current=True, versions__style=style).first()


class PublicParts(Mapping[str, PublicHistory]):
    """The public parts of a version's histories, by history id. Threads are loaded on access and not kept."""

    def __init__(self, version: CorpusVersion) -> None:
        self._rows = {row.name: row.public for row in version.histories.select_related("public")}

    def __getitem__(self, name: str) -> PublicHistory:
        return self._rows[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def families(version: CorpusVersion, limit: int | None) -> set[str]:
    """Return the families that a run with this `limit` reads."""
    return chosen([version.histories.order_by().values_list("family", flat=True).distinct()], limit)


class CheckState(NamedTuple):
    """The latest computed checks, if any, and the progress of any that are pending."""

    corpus: Corpus
    result: Checks | None
    computed_at: datetime | None
    progress: Progress | None

    @property
    def passed(self) -> bool:
        return self.result is not None and not self.result.failed


def checks_of(person: User, name: str) -> CheckState:
    corpus = named(visible(person), name)
    reports = list(CheckReport.objects.filter(version__corpus=corpus).order_by("-pk")[:2])
    progress = progress_of(str(reports[0])) if reports and reports[0].result is None else None
    for report in reports:
        if report.result is not None:
            current = corpus.current
            outdated = (report.content_hash, report.recipe) != (current.content_hash, built_in_recipe(current.style))
            result = jsontext.convert(report.result, Checks)
            result.stale = outdated or progress is not None
            if not access.has_role(person, Role.AUTHOR):
                result.preflight = [_without_key_hints(row) for row in result.preflight]
            return CheckState(corpus, result, report.computed_at, progress)
    return CheckState(corpus, None, None, progress)


def _without_key_hints(row: CheckVerdict) -> CheckVerdict:
    if row.passed or row.check not in TELLING_CHECKS:
        return row
    detail = f"Histories at fault: {len(row.histories)}. Only authors see which, since that tells part of a key."
    return replace(row, detail=detail, histories=[])
