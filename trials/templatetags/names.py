"""Pages give plain names, and keep each identifier in a tooltip."""

from collections.abc import Mapping

from django import template
from django.utils.html import format_html

from trials.core.formats.tables import Term
from trials.core.memory.built_in import named
from trials.core.reports import findings
from trials.core.stats.values import Gate
from trials.core.studies.recruitment import FLAG_TITLES
from trials.core.tasks.revision.metrics import BASELINE_NAMES, CAUSE_NAMES, FAILURE_NAMES, METRIC_NAMES, METRICS
from trials.presentation.plain_names import with_plain_names

register = template.Library()
register.filter(with_plain_names)
register.filter(findings.after_the_verdict)

_NAMES: dict[str, Mapping[str, str]] = {
    "metric": METRIC_NAMES,
    "failure": FAILURE_NAMES,
    "cause": {"": "Fully right"} | CAUSE_NAMES,
    "baseline": BASELINE_NAMES,
    "verdict": findings.VERDICT_NAMES,
    "flag": FLAG_TITLES,
    "status": {"DESIGN": "Draft", "LOCKED": "Taking answers", "CLOSED": "Closed"},
}


@register.filter
def shown(text: str) -> str:
    """A `Term` by its plain name. Any other text stays as it is."""
    if isinstance(text, Term) and text.plain != text:
        return format_html('<span title="{}">{}</span>', text, text.plain)
    return text


@register.filter
def name_of(identifier: str | None, kind: str) -> str:
    """`kind` is "arm", or one of those above."""
    identifier = identifier or ""
    term = named(identifier) if kind == "arm" else Term(identifier, _NAMES[kind][identifier])
    return shown(term) if identifier else term.plain


@register.filter
def label_of(identifier: str, kind: str) -> str:
    """With no tooltip, for an attribute."""
    return _NAMES[kind][identifier]


@register.filter
def claim(gate: Gate) -> str:
    return findings.claim(gate, METRICS)
