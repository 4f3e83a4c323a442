"""Parses JSON and checks it against a type."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, NoReturn, TypeVar, get_args, get_origin

import msgspec

from trials.core.errors import InputError, quoted
from trials.core.formats.jsontext.brackets import TOKEN, quote_member
from trials.core.formats.jsontext.faults import missing_field, syntax_fault, type_fault
from trials.core.surrogates import spelled_out

T = TypeVar("T")


def loads(text: str, *, keep_as_text: str | None = None, parse_decimal: Callable[[str], Any] | None = None) -> Any:
    """Parse JSON. A top-level member named `keep_as_text` that is an object or a list stays as its source."""
    if keep_as_text is not None:
        text = quote_member(text, keep_as_text)
    try:
        return json.loads(
            text,
            parse_constant=partial(_refuse_constant, text),
            parse_int=parse_int,
            parse_float=parse_decimal or _parse_decimal,
        )
    except ArithmeticError:
        raise InputError("Not usable JSON: a number is too large.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"Not valid JSON at line {error.lineno}, column {error.colno}: {syntax_fault(error)}."
        ) from None
    except RecursionError:
        raise InputError("Not usable JSON: it nests too deeply.") from None


def convert(value: Any, kind: type[T], path: str = "$") -> T:
    """Check parsed JSON against a type. The error starts with the path of the fault."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(type_fault(str(error), value, kind, path)) from None
    except UnicodeError:
        # Field names and fixed words are compared as UTF-8, which a lone surrogate is not.
        return convert(_escape_names(value), kind, path)


def faults_in(value: Any, kind: Any, path: str = "$") -> Iterator[str]:
    """Every fault in a value, where `convert` stops at the first."""
    try:
        convert(value, kind, path)
    except InputError as error:
        first = str(error)
        yield first
        yield from (fault for fault in _faults_within(value, kind, path) if fault != first)


def _faults_within(value: Any, kind: Any, path: str) -> Iterator[str]:
    while get_origin(kind) is Annotated:
        kind = get_args(kind)[0]
    if isinstance(value, list) and get_origin(kind) in (list, tuple):
        for index, item in enumerate(value):
            yield from faults_in(item, get_args(kind)[0], f"{path}[{index}]")
    elif isinstance(value, dict) and get_origin(kind) is dict:
        for key, item in value.items():
            yield from faults_in(item, get_args(kind)[1], f"{path}[{quoted(key)}]")
    elif isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
        for key, item in value.items():
            if key in fields:
                yield from faults_in(item, fields[key].type, f"{path}.{key}")
            else:
                yield next(faults_in({key: item}, kind, path))
        # Beside an unknown field, a missing one is most likely the same field, misspelt.
        if value.keys() <= fields.keys():
            missing = (key for key, field in fields.items() if field.required and key not in value)
            yield from (f"{path}: {missing_field(key)}" for key in missing)


def decode(data: bytes | str, kind: type[T]) -> T:
    """The inverse of `encode`."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        return convert(loads(data if isinstance(data, str) else data.decode()), kind)


def _refuse_constant(text: str, word: str) -> NoReturn:
    found = next(match for match in re.finditer(f"{TOKEN.pattern}|{word}", text, re.DOTALL) if match[0] == word)
    raise json.JSONDecodeError(f"{word} is not a JSON value", text, found.start())


def _parse_decimal(digits: str) -> int | float:
    # Spreadsheets and data frames write 80 as 80.0.
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def parse_int(digits: str) -> int | float:
    # Python refuses to convert integers of thousands of digits.
    return int(digits) if len(digits) < 100 else float(digits)


def _escape_names(value: Any) -> Any:
    """Spell out lone surrogates everywhere but in the fields that hold free text."""
    if isinstance(value, list):
        return [_escape_names(item) for item in value]
    if isinstance(value, dict):
        return {
            _escape_names(key): item if key in ("text", "question") and isinstance(item, str) else _escape_names(item)
            for key, item in value.items()
        }
    return spelled_out(value) if isinstance(value, str) else value
