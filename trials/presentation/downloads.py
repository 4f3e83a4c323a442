"""Responses that the browser saves as files."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django import forms
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from trials.core.errors import InputError
from trials.core.formats.json_files import as_json_lines
from trials.core.formats.table_files import csv_lines, records_as_csv
from trials.core.reports.study.bundle import COLUMNS, codebook
from trials.errors import ConflictError
from trials.models import CorpusVersion, Study, User
from trials.presentation.forms import valid_or_refused
from trials.services.keys import showing
from trials.services.studies import recruit_queries, recruiting, reports

_CSV = "text/csv; charset=utf-8"
_FLAG_VALUES = {"": True, "1": True, "true": True, "0": False, "false": False}


def attachment(pieces: Iterable[bytes], filename: str, content_type: str) -> StreamingHttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=filename) or "attachment"
    return StreamingHttpResponse(
        _buffered(pieces), content_type=content_type, headers={"Content-Disposition": disposition}
    )


def _buffered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Join small pieces, since each one that is sent costs a system call."""
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        if len(buffer) >= 65536:
            yield bytes(buffer)
            buffer.clear()
    yield bytes(buffer)


def flag_in(query: Mapping[str, Any], name: str) -> bool:
    """Parse a boolean query parameter. An unknown value is refused, since `public` read as false would send keys."""
    if (flag := _FLAG_VALUES.get(query.get(name, "0").lower())) is None:
        raise InputError(f'"{name}" must be true or false.')
    return flag


def includes_private(query: Mapping[str, Any]) -> bool:
    return flag_in(query, "include_private")


def corpus_download(person: User, version: CorpusVersion, query: Mapping[str, Any]) -> StreamingHttpResponse:
    public_only = flag_in(query, "public")
    filename = f"{version.corpus.name}.{'public' if public_only else 'corpus'}.json"
    pieces = showing.export(
        actor=person, version=version, public_only=public_only, include_private=includes_private(query)
    )
    return attachment(pieces, filename, "application/json")


def results_download(person: User, study: Study, extension: str, query: Mapping[str, Any]) -> StreamingHttpResponse:
    asked = query.get("score_version", "")
    if asked and not (asked.isdecimal() and len(asked) < 10):
        raise InputError('"score_version" must be a whole number.')
    rows = reports.result_rows(actor=person, study=study, score_version=int(asked) if asked else None)
    if extension == "csv":
        return attachment(records_as_csv(list(COLUMNS), rows), f"{study.slug}-results.csv", _CSV)
    return attachment(as_json_lines(rows), f"{study.slug}-results.jsonl", "application/jsonl; charset=utf-8")


def codebook_download(study: Study) -> StreamingHttpResponse:
    return attachment(codebook(), f"{study.slug}-codebook.csv", _CSV)


def integrity_download(study: Study) -> StreamingHttpResponse:
    if not study.protocol.integrity:
        raise ConflictError("This study's protocol does not have integrity = true, so nothing was counted.")
    return attachment(
        records_as_csv(recruit_queries.COLUMNS, recruit_queries.integrity_records(study)),
        f"{study.slug}-integrity.csv",
        _CSV,
    )


class BonusForm(forms.Form):
    bonus_per_trial = forms.DecimalField(
        required=False, min_value=0, max_value=1000, decimal_places=4, label="Bonus for each trial"
    )


def payments_download(person: User, study: Study, query: Mapping[str, Any]) -> StreamingHttpResponse:
    rows = recruiting.payments(actor=person, study=study, **valid_or_refused(BonusForm(query)))
    return attachment(csv_lines(recruiting.Payment._fields, rows), "payments.csv", _CSV)


def bonuses_download(person: User, study: Study, query: Mapping[str, Any]) -> StreamingHttpResponse:
    bonus = valid_or_refused(BonusForm(query))["bonus_per_trial"]
    if bonus is None:
        raise InputError("Give the amount for each trial, as in ?bonus_per_trial=0.25.")
    lines = recruiting.bonuses(study, recruiting.payments(actor=person, study=study, bonus_per_trial=bonus)).lines
    return attachment([lines.encode()], "bonuses.csv", _CSV)


def bundle_download(person: User, study: Study, query: Mapping[str, Any]) -> StreamingHttpResponse | None:
    """Return the study's bundle, or None while a worker is still building it."""
    content = reports.bundle(actor=person, study=study, include_private=includes_private(query))
    return None if content is None else attachment(content, f"{study.slug}-bundle.zip", "application/zip")
