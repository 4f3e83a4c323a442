from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from trials import access
from trials.core.formats import jsontext
from trials.core.tasks.revision.checks.preflight import TELLING_CHECKS, Checks, CheckVerdict
from trials.core.tasks.revision.checks.tally import built_in_recipe
from trials.models import CheckReport, Corpus, Role, User
from trials.queries import corpora
from trials.queries.jobs import Progress, progress_of


class CheckState(NamedTuple):
    """The last computed checks, if any, and the progress of the next, if workers owe one."""

    corpus: Corpus
    result: Checks | None
    computed_at: datetime | None
    progress: Progress | None

    @property
    def passed(self) -> bool:
        return self.result is not None and not self.result.failed


def state_of(person: User, name: str) -> CheckState:
    corpus = corpora.named(corpora.visible(person), name)
    reports = list(CheckReport.objects.filter(version__corpus=corpus).order_by("-pk")[:2])
    progress = progress_of(str(reports[0])) if reports and reports[0].result is None else None
    for report in reports:
        if report.result is not None:
            current = corpus.current
            outdated = (report.content_hash, report.recipe) != (current.content_hash, built_in_recipe(current.style))
            result = jsontext.convert(report.result, Checks)
            result.stale = outdated or progress is not None
            if not access.has_role(person, Role.AUTHOR):
                result.preflight = [_without_telling(row) for row in result.preflight]
            return CheckState(corpus, result, report.computed_at, progress)
    return CheckState(corpus, None, None, progress)


def _without_telling(row: CheckVerdict) -> CheckVerdict:
    if row.passed or row.check not in TELLING_CHECKS:
        return row
    detail = f"Histories at fault: {len(row.histories)}. Only authors see which, since that tells part of a key."
    return replace(row, detail=detail, histories=[])
