"""Template filters and tags, available in every template. Pages show plain names, with identifiers as tooltips."""

from collections.abc import Iterable, Mapping
from html import escape
from itertools import starmap
from typing import Any
from urllib.parse import urlsplit

from django import template
from django.conf import settings
from django.utils.html import format_html
from django.utils.safestring import SafeString

from trials.adapters.calls import is_this_machine
from trials.core.formats import jsontext
from trials.core.formats.tables import Percent, Points, Table, Term, counted, plain
from trials.core.memory.built_in import Tag, named, tag
from trials.core.memory.history import Style
from trials.core.reports import findings
from trials.core.runs.trace import STAGE_NAMES
from trials.core.stats.values import Gate
from trials.core.studies.recruitment import FLAG_TITLES
from trials.core.tasks.revision import instructions
from trials.core.tasks.revision.metrics import BASELINE_NAMES, CAUSE_NAMES, FAILURE_NAMES, METRIC_NAMES, METRICS
from trials.core.tasks.revision.scorer import CAUSE_MEANINGS, FAILURE_MEANINGS
from trials.core.tasks.revision.task import NO_ANSWER
from trials.models import Run, Study
from trials.presentation.messages import message_html, message_items
from trials.presentation.plain_words import in_plain_words, with_plain_names
from trials.services.studies.recruit_queries import promise_on_ids
from trials.services.studies.study_queries import readers_of

register = template.Library()
register.filter(counted)
register.filter(message_html)
register.filter(message_items)
register.filter(plain)
register.filter(promise_on_ids)
register.filter(in_plain_words)
register.filter(with_plain_names)
register.filter(instructions.with_the_question)
register.filter(findings.after_the_verdict)
register.filter("as_json", jsontext.pretty)
register.filter("readers", readers_of)

_MEANINGS: dict[Any, str] = {
    **FAILURE_MEANINGS,
    **CAUSE_MEANINGS,
    "format": "The answer is not well formed.",
    **NO_ANSWER,
}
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
def meaning(failure_or_cause: str) -> str:
    return _MEANINGS[failure_or_cause]


@register.filter
def at(mapping: Mapping[Any, Any], key: Any) -> Any:
    return mapping.get(key)


@register.filter
def spaced(name: str) -> str:
    return name.replace("_", " ")


@register.simple_tag
def evaluation_status() -> str:
    return instructions.PROPOSED_EVALUATION_STATUS


@register.inclusion_tag("parts/limits.html")
def limits_on_claims(expanded: bool = True) -> dict[str, Any]:
    return {"limits": instructions.LIMITS, "expanded": expanded}


@register.inclusion_tag("parts/local_address.html")
def warn_if_the_address_is_local() -> dict[str, Any]:
    return {"is_local": is_this_machine(urlsplit(settings.REVBENCH_URL).hostname or "")}


@register.inclusion_tag("parts/instructions.html")
def reader_instructions(style: Style = "labelled") -> dict[str, Any]:
    return {
        "style": style,
        "sections": instructions.SECTIONS[style],
        "answer_form": instructions.ANSWER_FORM,
        "version": instructions.VERSIONS[style],
    }


@register.filter
def arm(name: str, study: Study | None) -> Tag:
    return study.tag(name) if study else tag(name)


@register.filter
def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 60:
        return f"{round(seconds)} s"
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def span(bounds: tuple[int, int]) -> str:
    return str(bounds[0]) if bounds[0] == bounds[1] else f"{bounds[0]} to {bounds[1]}"


@register.filter
def percent(share: float | None) -> str:
    return "" if share is None else str(Percent(share))


@register.filter
def gain_or_rate(value: float, is_contrast: bool) -> str:
    return f"{Points(value)} points" if is_contrast else str(Percent(value))


@register.filter
def beside(one: Iterable[Any], other: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(one, other, strict=True)


@register.filter
def table_content(table: Table) -> SafeString:
    """Write a table's head and body. A report can have thousands of cells, which a template is slow over."""
    classes = [' class="number"' * is_numeric for is_numeric in table.numeric]
    labels = [plain(name) for name in table.columns]
    starts = [f'<td{own} data-label="{escape(label)}">' for own, label in zip(classes, labels, strict=True)]

    def text(cell: str, label: str = "") -> str:
        content = with_plain_names(cell) if label == "Note" else shown(cell)
        return content if isinstance(content, SafeString) else escape(content)

    def row(first: str, *cells: str) -> str:
        rest = (
            f"{start}{text(cell, label)}</td>" for start, cell, label in zip(starts[1:], cells, labels[1:], strict=True)
        )
        return f'<tr><th scope="row">{text(first)}</th>{"".join(rest)}</tr>'

    head = "".join(f"<th{own}>{text(name)}</th>" for own, name in zip(classes, table.columns, strict=True))
    return SafeString(f"<thead><tr>{head}</tr></thead>\n<tbody>{''.join(starmap(row, table.text_rows))}</tbody>")


@register.filter
def stage_name(stage: str) -> str:
    return STAGE_NAMES[stage]


@register.filter
def answers_visible(study: Study) -> bool:
    return readers_of(study).answers_visible


@register.filter
def task_template(run: Run, name: str) -> list[str]:
    """Return the templates for `include` to try: the task's own version first, then the shared one."""
    return [f"runs/{run.task}/{name}.html", f"runs/{name}.html"]


@register.filter
def shown(text: str) -> str:
    """Render a `Term` as its plain name, with its identifier as a tooltip. Other text is unchanged."""
    if isinstance(text, Term) and text.plain != text:
        return format_html('<span title="{}">{}</span>', text, text.plain)
    return text


@register.filter
def name_of(identifier: str | None, kind: str) -> str:
    """Render an identifier as its plain name, with a tooltip. `kind` is "arm" or a key of `_NAMES`."""
    identifier = identifier or ""
    term = named(identifier) if kind == "arm" else Term(identifier, _NAMES[kind][identifier])
    return shown(term) if identifier else term.plain


@register.filter
def label_of(identifier: str, kind: str) -> str:
    """Return an identifier's plain name with no tooltip, for use in an attribute."""
    return _NAMES[kind][identifier]


@register.filter
def claim(gate: Gate) -> str:
    return findings.claim(gate, METRICS)
