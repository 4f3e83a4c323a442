"""Read a user's own chat from a Slack export, JSON Lines, CSV or IRC logs, and take the people out of it."""

import html
import io
import re
import zipfile
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

import msgspec

from trials.core.errors import InputError, TooLargeError, as_question_marks, unheard
from trials.core.formats import jsontext
from trials.core.formats.archives import ZIP_ERRORS
from trials.core.formats.json_files import read_lines
from trials.core.formats.table_files import csv_rows
from trials.core.formats.text import decode_as_saved, naming_the_file, require_content

MAX_CHAT_BYTES = 64 * 1024**2
# A longer message is a pasted file, and is left out.
_MAX_CHARS = 4000
_COLUMNS = ("speaker", "text")
_FORMATS = (
    'A chat is a Slack export, JSON Lines or CSV with "speaker" and "text", or an IRC log with lines of "<nick> text".'
)
_SLACK_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_SLACK_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")
_SLACK_SAYINGS = (None, "me_message", "thread_broadcast")
# Before the nick, a line has at most a channel and a time.
_IRC_SAYING = re.compile(r"[^<*=]{0,60}?(?<![\w&])<[ @+%~&]?([^\s<>]{1,50})>\s(.*)")
_IRC_NOTICE = re.compile(r"[^<*=]{0,60}?(?:===|-!-|\*+|-->|<--)\s+([^\s<>]+)(?: is now known as (\S+))?")
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|\x03\d{0,2}(?:,\d\d?)?|[\x00-\x08\x0b-\x1f\x7f]")
# A space or a dash of any kind.
_GAP = r"(?:[^\S\n]|[\u2010-\u2015-])"
_CONTACTS = (
    (re.compile(r"(?<![\w.+%-])[\w.+%-]+(?:@| ?[(\[]at[)\]] ?)[\w-]+(?:\.[\w-]+)+"), "someone@example.com"),
    (re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)"), "192.0.2.1"),
    # Seven digits or more, unless they start with a date.
    (
        re.compile(
            rf"(?<!\d)(?<!\d[.-])(?!\d{{4}}-\d\d-\d\d(?!\d))[+(]{{0,2}}"
            rf"\d(?:(?:{_GAP}|[./]|\){_GAP}?|{_GAP}?\(|{_GAP}{{3}})?\d){{6,}}"
        ),
        "555-0100",
    ),
)
_WORD = re.compile(r"[^\W_]+")
_PART_OF_A_NAME = re.compile(r"[^\W\d_][^\W\dA-Z_]+")
# What follows a display name, as in "Ines - away until Monday".
_STATUS = re.compile(r"\s[^\w\s'\u2019].*")
# These first names and surnames are common words too.
_ALSO_WORDS = {"will", "may", "can", "mark", "bill", "long", "young", "little", "day", "page", "love", "good", "best"}
_MOST_WORDS_IN_A_NAME = 4
# A name of this length is known even when it is split into words, or is inside a longer word.
_DISTINCTIVE = 5
# Control characters are removed from the chat, so none of its text can look like this.
_MARK = re.compile("\x01(\\d+)\x01")


class Said(msgspec.Struct, frozen=True, array_like=True):
    """A message in which each person is only a number."""

    speaker: int
    marked_text: str

    @property
    def people(self) -> list[int]:
        return [self.speaker, *map(int, _MARK.findall(self.marked_text))]

    def text_with(self, names: Mapping[int, str]) -> str:
        return _MARK.sub(lambda mark: names[int(mark[1])], self.marked_text)


class _Line(msgspec.Struct):
    speaker: str | int
    text: str | int | float | None


class _Source(NamedTuple):
    lines: list[tuple[str, str]]
    # Each known person's names, the first of which is the one that `lines` has for a speaker.
    people: list[list[str]]


def load_chat(path: Path) -> list[Said]:
    """Read a file, a zip file or a folder."""
    with naming_the_file(path):
        found = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        files = {
            name: file for file in found if _is_wanted(name := file.relative_to(path.parent).as_posix()) or file == path
        }
        check_chat_size(sum(file.stat().st_size for file in files.values()))
        return parse_chat({name: file.read_bytes() for name, file in files.items()})


def check_chat_size(size: int) -> None:
    if size > MAX_CHAT_BYTES:
        raise TooLargeError(f"The chat has {size:,} bytes. The limit is 64 MiB, so give a part of it.")


def _is_wanted(name: str) -> bool:
    """Return False for the files that an operating system leaves in a folder."""
    path = PurePosixPath(name)
    return not (path.name.startswith(".") or path.name in ("Thumbs.db", "desktop.ini") or "__MACOSX" in path.parts)


def parse_chat(uploads: Mapping[str, bytes]) -> list[Said]:
    """Return the messages of these files in order, each text only once."""
    files = {name: data for upload in uploads.items() for name, data in _unpacked(*upload)}
    check_chat_size(sum(map(len, files.values())))
    source = _Source([], [])
    is_slack = any(_SLACK_DAY.fullmatch(PurePosixPath(name).name) for name in files)
    for name, data in sorted(files.items()):
        try:
            if is_slack:
                _read_slack(PurePosixPath(name).name, data, source)
            else:
                _read_log(data, source)
        except InputError as error:
            raise InputError(f"{name}: {error}" if len(files) > 1 else str(error)) from None
    source.people.extend([speaker] for speaker in dict.fromkeys(speaker for speaker, _ in source.lines))
    people = _People(source.people)
    chat: dict[str, Said] = {}
    for speaker, text in source.lines:
        if len(text) <= _MAX_CHARS and (marked := people.taken_out_of(text)):
            chat.setdefault(_MARK.sub("", marked).casefold(), Said(people.number_of(speaker), marked))
    if not chat:
        raise InputError(f"It holds no message from a person. {_FORMATS}")
    return list(chat.values())


def _unpacked(name: str, data: bytes) -> list[tuple[str, bytes]]:
    if not data.startswith(b"PK\x03\x04"):
        return [(name, data)]
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if _is_wanted(member.filename) and not member.is_dir()]
            check_chat_size(sum(member.file_size for member in members))
            if "[Content_Types].xml" in archive.namelist():
                raise InputError("This is a workbook or a document. Save it as CSV.")
            return [(f"{name}/{member.filename}", archive.open(member).read(member.file_size)) for member in members]
    except InputError:
        raise
    except (*ZIP_ERRORS, OSError):
        raise InputError("The zip file is damaged, or has a password.") from None


def _read_log(data: bytes, source: _Source) -> None:
    require_content(data)
    text, _ = decode_as_saved(data)
    lines = list(filter(str.strip, re.split(r"\r\n?|\n", text)))
    sayings = [found for line in lines if (found := _IRC_SAYING.match(line))]
    if re.match(r"\s*(\[\s*)?\{", text):
        for number, line in read_lines(text.encode(), _Line, unheard):
            if isinstance(line, InputError):
                raise InputError(f"Line {number}: {line}")
            source.lines.append((str(line.speaker), "" if line.text is None else str(line.text)))
    elif sayings and not any(re.search(r"(?i)^(?=.*\bspeaker\b)(?=.*\btext\b)[^<]*$", line) for line in lines[:20]):
        source.lines.extend((found[1], found[2]) for found in sayings)
        notices = (_IRC_NOTICE.match(line) for line in lines if not _IRC_SAYING.match(line))
        source.people.extend([nick] for found in notices if found for nick in found.groups() if nick)
    else:
        _read_csv(text, source)


def _read_csv(text: str, source: _Source) -> None:
    rows = csv_rows(text, _COLUMNS, f"Its format is not known. {_FORMATS}")
    header = next(row for row in rows if row.has_columns(_COLUMNS))
    speaker, said = map(header.names.index, _COLUMNS)
    for row in (row for row in rows if row.cells != header.cells):
        if any(row.cells[len(header.cells) :]):
            raise InputError(f"{row.place} has more cells than the header. Put quotes around text that has a comma.")
        if len(row.cells) > max(speaker, said) and row.cells[speaker]:
            source.lines.append((str(row.cells[speaker]), str(row.cells[said])))


def _read_slack(name: str, data: bytes, source: _Source) -> None:
    if name != "users.json" and not _SLACK_DAY.fullmatch(name):
        return
    for entry in jsontext.convert(jsontext.loads(decode_as_saved(data)[0]), list[dict[str, Any]]):
        user, text = entry.get("user"), entry.get("text")
        if name == "users.json" or "user_profile" in entry:
            source.people.append(_slack_names(entry))
        if isinstance(user, str) and isinstance(text, str) and user != "USLACKBOT":
            source.people.extend(
                [found[2], found[3] or ""] for found in _SLACK_MARKUP.finditer(text) if found[1] == "@"
            )
            if entry.get("subtype") in _SLACK_SAYINGS and not entry.get("bot_id"):
                source.lines.append((user, html.unescape(_SLACK_MARKUP.sub(_as_slack_shows, text))))


def _slack_names(entry: dict[str, Any]) -> list[str]:
    profile = entry.get("profile") or entry.get("user_profile")
    fields = entry | profile if isinstance(profile, dict) else entry
    keys = ("name", "real_name", "real_name_normalized", "display_name", "first_name", "last_name", "skype")
    names = [entry.get("user") or entry.get("id"), *map(fields.get, keys)]
    return [name for name in names if isinstance(name, str)]


def _as_slack_shows(markup: re.Match[str]) -> str:
    kind, target, label = markup.groups()
    if kind == "@":
        return f"@{target}"
    return {"#": "#", "!": "@", "": ""}[kind] + (label or target).lstrip("@" * bool(kind))


def _key(text: str) -> str:
    """Return a name's letters and digits, without case or accents."""
    return _joined([_plain(word) for word in _WORD.findall(normalize("NFC", text))])


def _plain(word: str) -> str:
    return "".join(_WORD.findall(normalize("NFKD", word).casefold()))


def _joined(words: list[str]) -> str:
    """Join a name's words. Those of a short name stay apart, or the nick "a_m" would match "am"."""
    return whole if len(whole := "".join(words)) >= _DISTINCTIVE else "_".join(words)


class _People:
    """Numbers the people of a chat, and finds their names in its text."""

    def __init__(self, people: Iterable[list[str]]) -> None:
        self._numbers: dict[str, int] = {}
        # A part of a name, such as "Will", is often a plain word too. So it counts only with its capital.
        self._parts: dict[str, int] = {}
        for names in people:
            number = self._numbers.setdefault(_key(names[0] if names else ""), len(self._numbers))
            for name in names:
                for key in filter(None, (_key(name), _key(re.sub(r"(?<=\D{3})\d+$|(?<=\w{3})[|\[].*", "", name)))):
                    self._numbers.setdefault(key, number)
                words = _STATUS.sub("", name).split()
                for part in _PART_OF_A_NAME.findall(name):
                    if part in words and len(part) > 2 and part.lower() not in _ALSO_WORDS:
                        self._numbers.setdefault(_key(part), number)
                    elif part in words or (len(part) > 2 and (part.istitle() or " " not in name)):
                        self._parts.setdefault(_key(part), number)
        self._hides_a_name = cache(self._has_a_name_inside)

    def number_of(self, speaker: str) -> int:
        return self._numbers[_key(speaker)]

    def taken_out_of(self, text: str) -> str:
        """Return the text with a mark for each name, and no contact details. It is empty if a name would be left."""
        text = normalize("NFC", _CONTROLS.sub("", as_question_marks(unquote(text).replace("\r\n", "\n")))).strip()
        for pattern, stand_in in _CONTACTS:
            text = pattern.sub(stand_in, text)
        words = list(_WORD.finditer(text))
        keys = [_plain(word[0]) for word in words]
        pieces, written, place = [], 0, 0
        while place < len(words):
            count, number = self._name_at(
                keys[place : place + _MOST_WORDS_IN_A_NAME], words[place : place + _MOST_WORDS_IN_A_NAME]
            )
            if count:
                pieces += [text[written : words[place].start()], f"\x01{number}\x01"]
                written = words[place + count - 1].end()
            elif self._hides_a_name(keys[place]):
                return ""
            place += count or 1
        return "".join([*pieces, text[written:]])

    def _name_at(self, keys: list[str], words: list[re.Match[str]]) -> tuple[int, int]:
        """Return how many of these words make a name, and whose it is."""
        for count in range(len(keys), 0, -1):
            key = _joined(keys[:count])
            written = words[0].string[words[0].start() : words[count - 1].end()]
            # "A m" is not the nick "a_m".
            if key in self._numbers and (len(key) >= _DISTINCTIVE or " " not in written or written.istitle()):
                return count, self._numbers[key]
        if (key := keys[0].rstrip("0123456789")) and len(key) > 2 and key in self._numbers:
            return 1, self._numbers[key]
        return (1, self._parts[keys[0]]) if words[0][0].istitle() and keys[0] in self._parts else (0, 0)

    def _has_a_name_inside(self, key: str) -> bool:
        shortest = _DISTINCTIVE if key.isascii() else 2  # Some scripts have short names, and no spaces.
        spans = ((start, end) for start in range(len(key)) for end in range(start + shortest, start + 40))
        return any(key[start:end] in self._numbers for start, end in spans if end <= len(key))
