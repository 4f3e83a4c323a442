"""Results as tidy records, one observation a row, for trials.csv, summary.csv and categories.csv."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from trials.core.formats.table_files import records_as_csv
from trials.core.memory.search import without_search
from trials.core.reports.estimates import CategoryEstimate, Results
from trials.core.reports.table import ArmNote, Heading, TrialTable

Records = Iterator[dict[str, Any]]


def trial_records(table: TrialTable) -> Records:
    is_priced = any(row.priced or row.cost is not None for row in table.rows)
    is_traced = any(row.source_turns is not None for row in table.rows)
    has_agents = any(row.searches is not None for row in table.rows)
    on_every_row = _on_every_row(table.heading)
    for row in table.rows:
        yield {
            "model": row.model,
            "arm": without_search(row.arm),
            "word_cap": row.word_cap,
            **_search_column(table.arms[row.arm]),
            **table.samples[row.sample].columns,
            "repeat": row.repeat,
            "disposition": row.disposition,
            **row.scores,
            "packet_words": row.packet_words,
            **({"searches": row.searches} if has_agents else {}),
            **({"source_turns": row.source_turns} if is_traced else {}),
            "input_tokens": row.input_tokens,
            "output_tokens": row.output_tokens,
            **({"cost": row.cost, "ingestion_cost": row.ingestion_cost} if is_priced else {}),
            "seconds": row.seconds,
            "cached": row.cached,
            "label": table.arms[row.arm].label,
            **on_every_row,
        }


def summary_records(results: Results) -> Records:
    """Yield the rows of summary.csv. An arm that stands for several caps gets the widest of its ranges of rank."""
    for word_cap, alike in results.distinct():
        arm = alike[0]
        for metric, rate in arm.rates.items():
            low, high = rate.interval or (None, None)
            ranks = [rank for one in alike for rank in one.ranks(metric)]
            yield {
                "model": arm.setting.model,
                "arm": without_search(arm.setting.arm),
                "word_cap": word_cap,
                **_search_column(arm.note),
                "metric": metric,
                "n": rate.trials,
                "estimate": rate.estimate,
                "low": low,
                "high": high,
                "clusters": rate.clusters,
                "best_rank": min(ranks, default=None),
                "worst_rank": max(ranks, default=None),
                "label": arm.note.label,
                **_on_every_row(results.heading),
            }


def category_records(results: Results) -> Records:
    for word_cap, (arm, *_) in results.distinct():
        setting = {"model": arm.setting.model, "arm": without_search(arm.setting.arm), "word_cap": word_cap}
        setting |= _search_column(arm.note)
        for one in arm.categories:
            yield {**setting, **category_record(one), "label": arm.note.label, **_on_every_row(results.heading)}


def tidy_csv(records: Records) -> Iterator[bytes]:
    """Write records as CSV. If every trial was excluded there are none, and the file has only a header."""
    first = next(records, None)
    return records_as_csv(list(first), chain([first], records)) if first else records_as_csv(["model", "arm"], ())


def _search_column(note: ArmNote) -> dict[str, str]:
    return {"search": note.search} if note.search else {}


def _on_every_row(heading: Heading) -> dict[str, str]:
    """Return the flags and the dataset, which go on every row so that they survive sorting and filtering."""
    return {"flags": " ".join(heading.flags), "material": heading.dataset}


def category_record(estimate: CategoryEstimate) -> dict[str, Any]:
    low, high = estimate.rate.interval or (None, None)
    return {
        "category": estimate.category,
        "without_disputed": estimate.without_disputed,
        "metric": estimate.metric,
        "cases": estimate.samples,
        "estimate": estimate.rate.estimate,
        "low": low,
        "high": high,
        "clusters": estimate.rate.clusters,
    }
