"""trials.csv, summary.csv and categories.csv, in which each row is one observation and each column one variable."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from trials.core.formats import csv_files
from trials.core.reports.groups import as_record
from trials.core.reports.scores.overview import Overview
from trials.core.reports.scores.sheet import Heading, TrialTable

Records = Iterator[dict[str, Any]]


def trial_records(sheet: TrialTable) -> Records:
    is_priced = any(row.priced or row.cost is not None for row in sheet.rows)
    is_traced = any(row.source_turns is not None for row in sheet.rows)
    on_every_row = _on_every_row(sheet.heading)
    for row in sheet.rows:
        yield {
            "model": row.model,
            "arm": row.arm,
            "word_cap": row.word_cap,
            **sheet.samples[row.sample].columns,
            "repeat": row.repeat,
            "disposition": row.disposition,
            **row.scores,
            "packet_words": row.packet_words,
            **({"source_turns": row.source_turns} if is_traced else {}),
            "input_tokens": row.input_tokens,
            "output_tokens": row.output_tokens,
            **({"cost": row.cost, "ingestion_cost": row.ingestion_cost} if is_priced else {}),
            "seconds": row.seconds,
            "cached": row.cached,
            "label": sheet.arms[row.arm].label,
            **on_every_row,
        }


def summary_records(overview: Overview) -> Records:
    """An arm that stands for several caps gets the widest of its ranges of rank."""
    for word_cap, alike in overview.distinct():
        figures = alike[0]
        for metric, rate in figures.rates.items():
            low, high = rate.interval or (None, None)
            ranks = [rank for one in alike for rank in one.ranks.get(metric, ())]
            yield {
                "model": figures.setting.model,
                "arm": figures.setting.arm,
                "word_cap": word_cap,
                "metric": metric,
                "n": rate.trials,
                "estimate": rate.estimate,
                "low": low,
                "high": high,
                "clusters": rate.clusters,
                "best_rank": min(ranks, default=None),
                "worst_rank": max(ranks, default=None),
                "label": figures.note.label,
                **_on_every_row(overview.heading),
            }


def category_records(overview: Overview) -> Records:
    for word_cap, (figures, *_) in overview.distinct():
        setting = {"model": figures.setting.model, "arm": figures.setting.arm, "word_cap": word_cap}
        for one in figures.groups:
            yield {**setting, **as_record(one), "label": figures.note.label, **_on_every_row(overview.heading)}


def as_csv(records: Records) -> Iterator[bytes]:
    """With every trial excluded there is no figure, and the file has only a header."""
    first = next(records, None)
    return csv_files.as_csv(list(first), chain([first], records)) if first else csv_files.as_csv(["model", "arm"], ())


def _on_every_row(heading: Heading) -> dict[str, str]:
    """So that they survive sorting and filtering."""
    return {"flags": " ".join(heading.flags), "material": heading.dataset}
