"""Readers who come from a crowd platform, and the signs that one may have had a chat model answer for them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple
from urllib.parse import parse_qs, urlsplit

import msgspec

from trials.core.errors import Fault, InputError, quoted

MAX_ID_CHARS = 128
_MAX_IDLE_MINUTES = 7 * 24 * 60
_MAX_URL_CHARS = 2000
# A seat with no answer is freed once its page has been closed this long, since platforms refill a place at once.
ABANDONED_MINUTES = 5
ERASE_AFTER_DAYS = 90
ERASED = "(erased)"
# A shorter id could be any number or word, so text is not searched for it.
_MIN_SEARCHED_ID_CHARS = 8

_PARAMETER = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
# No comma or quote, so that an id stays one field of a payment file.
ID = re.compile(rf"[A-Za-z0-9._@+-]{{1,{MAX_ID_CHARS}}}")
_WEB_ADDRESS = re.compile(r"https?://[A-Za-z0-9.-]+(:\d+)?([/?#][!-~]*)?")

_Url = Annotated[str, msgspec.Meta(max_length=_MAX_URL_CHARS)]

_MAX_COUNT = 10**9
# More than an id or a phrase to search for, which honest readers copy and paste too.
_MANY_CHARS_COPIED = 200
_MANY_CHARS_PASTED = 100
LONG_AWAY_SECONDS = 5
# Less than it takes to read the question and fill in the form.
_TOO_FAST_SECONDS = 15
_MIN_FAST_TRIALS = 3

DISCLOSURE = (
    "To check that answers are a person's own, this study counts on each trial how many characters you copy from the "
    "page and paste into your answer, how long you are away from the page after copying, and any input that a program "
    "makes. It also times each trial, and notes any answer that is not sent from the page. It does not record what "
    "you copy or paste, or the keys that you press."
)

Count = Annotated[int, msgspec.Meta(ge=0, le=_MAX_COUNT)]

# A flag is a reason to look at a reader's answers, and proves nothing.
FLAG_TITLES = {
    "copied": "copied the packet",
    "pasted": "pasted an answer",
    "away": "left after copying",
    "scripted": "scripted input",
    "api": "answered outside the page",
    "fast": "implausibly fast",
}


class Platform(NamedTuple):
    title: str
    id_parameter: str
    visit_parameter: str
    # True if the platform fills in placeholders such as {{%NAME%}}. Otherwise it appends the parameters itself.
    fills_placeholders: bool = False
    # A pattern for the ids that its bulk bonus form accepts. A leading sign would run as a spreadsheet formula.
    id_shape: str = r"[A-Za-z0-9].*"


PLATFORMS = {
    "prolific": Platform("Prolific", "PROLIFIC_PID", "SESSION_ID", fills_placeholders=True, id_shape="[0-9a-f]{24}"),
    "connect": Platform("CloudResearch Connect", "participantId", "assignmentId"),
}


class Arrival(NamedTuple):
    """The ids that a platform sent with a reader. `visit` is empty if it sent none."""

    platform_id: str
    visit: str


class WayBack(NamedTuple):
    """The address and completion code that take a reader back to the platform. Either may be empty."""

    url: str
    code: str


class Recruitment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The names under which a platform passes its ids, and the addresses that lead back to it."""

    id_parameter: str
    visit_parameter: str = ""
    idle_minutes: Annotated[int, msgspec.Meta(ge=1, le=_MAX_IDLE_MINUTES)] = 60
    completed_url: _Url = ""
    no_consent_url: _Url = ""
    screened_out_url: _Url = ""

    @property
    def platform(self) -> Platform:
        known = (platform for platform in PLATFORMS.values() if platform.id_parameter == self.id_parameter)
        return next(known, Platform("the platform", self.id_parameter, self.visit_parameter))

    def address_to_paste(self, join_url: str) -> str:
        if not self.platform.fills_placeholders:
            return join_url
        names = filter(None, (self.id_parameter, self.visit_parameter))
        return f"{join_url}?" + "&".join(f"{name}={{{{%{name}%}}}}" for name in names)

    def arrival(self, query: Mapping[str, str]) -> Arrival:
        """Read the ids from a join link's query. No error quotes the id, since it is personal data."""
        platform_id = query.get(self.id_parameter, "").strip()
        visit = query.get(self.visit_parameter, "").strip() if self.visit_parameter else ""
        if not platform_id:
            raise InputError("This address does not say who you are.")
        if "{" in platform_id + visit:
            raise InputError("This address still has a blank where your id should be.")
        if not ID.fullmatch(platform_id) or len(visit) > MAX_ID_CHARS:
            raise InputError("The id in this address is not in a form that the study can use.")
        return Arrival(platform_id, visit)


def way_back(url: str, code: str = "") -> WayBack:
    """Return the way back. A code in the address (Prolific's `cc`) wins, so a reader can type it if the link fails."""
    own_codes = parse_qs(urlsplit(url).query).get("cc", ())
    return WayBack(url, next(iter(own_codes), code))


def pattern_for(ids: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that finds any of these ids in a text, in any letter case."""
    searched = sorted((one for one in ids if len(one) >= _MIN_SEARCHED_ID_CHARS), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, searched)) or "(?!)", re.IGNORECASE)


def telling_words(text: str) -> set[str]:
    """Return the words that could be an id, to be compared with the hashes of ids."""
    return {word.strip(".") for word in ID.findall(text) if len(word) >= _MIN_SEARCHED_ID_CHARS}


def recruitment_faults(recruitment: Recruitment) -> Iterator[Fault]:
    names = {"id_parameter": recruitment.id_parameter}
    if recruitment.visit_parameter:
        names["visit_parameter"] = recruitment.visit_parameter
    for key, name in names.items():
        if not _PARAMETER.fullmatch(name):
            yield Fault(
                f"recruitment.{key}", f"{quoted(name)} must be a name of up to 60 letters, digits and underscores."
            )
    if recruitment.visit_parameter == recruitment.id_parameter:
        yield Fault("recruitment.visit_parameter", "it must differ from the id's parameter, since an id is no secret.")
    for key in ("completed_url", "no_consent_url", "screened_out_url"):
        url = getattr(recruitment, key)
        if url and not _WEB_ADDRESS.fullmatch(url):
            yield Fault(f"recruitment.{key}", f"{quoted(url)} must be a whole address that starts with https://.")


class Counts(msgspec.Struct, frozen=True):
    """What the Read page has counted on one trial so far."""

    copied_chars: Count = 0
    pasted_chars: Count = 0
    seconds_away: Count = 0
    scripted_events: Count = 0


class Watched(NamedTuple):
    """What was observed of one reader on one trial."""

    counts: Counts
    # True if the answer came through the API, or by a form without the page's counts.
    outside_page: bool
    # None until the trial is answered.
    seconds: float | None


def flags_of(trials: Sequence[Watched]) -> dict[str, int]:
    """Return each flag that a reader's trials raise, with the number of trials that raise it."""
    raised = Counter(flag for trial in trials for flag in _signs(trial))
    answered = sum(trial.seconds is not None for trial in trials)
    # One quick trial is no sign, since a packet may be empty.
    if raised["fast"] < _MIN_FAST_TRIALS or raised["fast"] <= answered / 2:
        del raised["fast"]
    return {flag: raised[flag] for flag in FLAG_TITLES if raised[flag]}


def _signs(trial: Watched) -> list[str]:
    counts = trial.counts
    has_copied = counts.copied_chars >= _MANY_CHARS_COPIED
    signs = {
        "copied": has_copied,
        "pasted": counts.pasted_chars >= _MANY_CHARS_PASTED,
        "away": has_copied and counts.seconds_away >= LONG_AWAY_SECONDS,
        "scripted": counts.scripted_events > 0,
        "api": trial.outside_page,
        "fast": trial.seconds is not None and trial.seconds < _TOO_FAST_SECONDS,
    }
    return [flag for flag, is_shown in signs.items() if is_shown]
