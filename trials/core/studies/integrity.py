"""Signs that a reader may have had a chat model answer for them. A flag calls for a look, and proves nothing."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import msgspec

MAX_COUNT = 10**9
# More than an id or a phrase to search for, which honest readers copy and paste too.
MANY_CHARS_COPIED = 200
MANY_CHARS_PASTED = 100
LONG_AWAY_SECONDS = 5
# Less than it takes to read the question and fill in the form.
TOO_FAST_SECONDS = 15
FEWEST_TO_JUDGE_SPEED = 3

DISCLOSURE = (
    "To check that answers are a person's own, this study counts on each trial how many characters you copy from the "
    "page and paste into your answer, how long you are away from the page after copying, and any input that a program "
    "makes. It also times each trial, and notes any answer that is not sent from the page. It does not record what "
    "you copy or paste, or the keys that you press."
)

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)]


class Counts(msgspec.Struct, frozen=True):
    """What the Read page has counted on one trial so far."""

    copied_chars: Count = 0
    pasted_chars: Count = 0
    seconds_away: Count = 0
    scripted_events: Count = 0


class Watched(NamedTuple):
    """One trial of one reader's."""

    counts: Counts
    # Its answer came through the API, or by a form without the page's counts.
    outside_page: bool
    # None until it is answered.
    seconds: float | None


FLAG_TITLES = {
    "copied": "copied the packet",
    "pasted": "pasted an answer",
    "away": "left after copying",
    "scripted": "scripted input",
    "api": "answered outside the page",
    "fast": "implausibly fast",
}


def flags_of(trials: Sequence[Watched]) -> dict[str, int]:
    """Each flag that a reader's trials raise, with the number of trials that raise it."""
    raised = Counter(flag for trial in trials for flag in _signs(trial))
    answered = sum(trial.seconds is not None for trial in trials)
    # One quick trial is no sign, since a packet may be empty.
    if raised["fast"] < FEWEST_TO_JUDGE_SPEED or raised["fast"] <= answered / 2:
        del raised["fast"]
    return {flag: raised[flag] for flag in FLAG_TITLES if raised[flag]}


def _signs(trial: Watched) -> list[str]:
    counts = trial.counts
    has_copied = counts.copied_chars >= MANY_CHARS_COPIED
    signs = {
        "copied": has_copied,
        "pasted": counts.pasted_chars >= MANY_CHARS_PASTED,
        "away": has_copied and counts.seconds_away >= LONG_AWAY_SECONDS,
        "scripted": counts.scripted_events > 0,
        "api": trial.outside_page,
        "fast": trial.seconds is not None and trial.seconds < TOO_FAST_SECONDS,
    }
    return [flag for flag, is_shown in signs.items() if is_shown]
