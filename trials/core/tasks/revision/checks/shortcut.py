"""Check whether a classifier can guess the target's action from ids, positions, counts, scopes, times and lengths."""

import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple
from zlib import crc32

from trials.core.errors import exact_bytes
from trials.core.memory.history import Message, PublicHistory, day_number, decision_record
from trials.core.tasks.revision.checks.preflight import CheckVerdict
from trials.core.tasks.revision.corpus import History
from trials.core.tasks.revision.instructions import GENERATED, PRIVATE_CHAT, PUBLIC_KEYS

CHECK = "no_shortcut"
MEANING = "How often the target's action can be guessed without the text"
_MAX_ACCURACY = 0.6
_BINDING_FAMILIES = 60

_FOLDS = 5
_NEWEST = 3
_TREES = {"max_iter": 100, "max_depth": 3, "learning_rate": 0.05, "min_samples_leaf": 1, "early_stopping": False}
# More families would add time and no precision.
_MOST_FAMILIES = 1000


class Clues(NamedTuple):
    history: str
    family: str
    action: str
    features: list[float]


def clues_of(history: History, place_in_pair: int) -> Clues:
    """Extract a history's features. The only sealed fact that they use is which project is the target."""
    public = history.public
    first_asked = public.decisions[0].id == history.sealed.target
    target, control = (decision.project for decision in public.decisions[:: 1 if first_asked else -1])
    features = [place_in_pair, first_asked, ord(history.id[-1]), len(public.messages)]
    features += (_thread_features if public.style == "thread" else _labelled_features)(public, target, control)
    return Clues(history.id, history.family, history.sealed.target_key.action, list(map(float, features)))


def _thread_features(public: PublicHistory, target: str, control: str) -> list[Any]:
    """Describe the messages that name each project: their number, positions, dates, speakers and lengths."""
    features: list[Any] = [day_number(public.cutoff)]
    for project in (target, control):
        naming = [(place, message) for place, message in enumerate(public.messages) if project in message.text]
        lengths = [len(message.text) for _, message in naming]
        features += [len(naming), sum(lengths), max(lengths, default=0), fmean([p for p, _ in naming] or [-1])]
        features.append(len({message.speaker for _, message in naming}))
        for place, message in naming[-_NEWEST:]:
            days_ago = day_number(public.cutoff) - day_number(message.date or 0)
            features += [place, days_ago, crc32(exact_bytes(message.speaker or "")), len(message.text)]
        features += [-1] * 4 * max(0, _NEWEST - len(naming))
    return features


def _labelled_features(public: PublicHistory, target: str, control: str) -> list[Any]:
    cutoff = public.cutoff
    records = [(place, message) for place, message in enumerate(public.messages) if message.id is not None]
    scopes: list[Callable[[Message], bool]] = [
        lambda m: m.scope == (target,),
        lambda m: m.scope == (control,),
        lambda m: target in m.scope and len(m.scope) > 1,
        lambda m: public.projects.isdisjoint(m.scope),
    ]
    decided = decision_record(public.counting_records(), target)
    features = [len(records), cutoff]
    for in_scope in scopes:
        own = [(place, message) for place, message in records if in_scope(message)]
        counting = [item for item in own if item[1].type == "note" and item[1].counts(cutoff)]
        scheduled = [item for item in own if item[1].type == "note" and not item[1].counts(cutoff)]
        since = sum((m.effective_at or 0) > (decided.effective_at or 0) for _, m in counting) if decided else 0
        features += [len(own), since, len(counting) - len(scheduled)]
        features += _note_features(counting) + _note_features(scheduled)
    return features


def _note_features(notes: Sequence[tuple[int, Message]]) -> list[Any]:
    if not notes:
        return [0] + [-1] * 9
    place, newest = max(notes, key=lambda item: (item[1].effective_at or 0, item[0]))
    lengths = [len(message.text) for _, message in notes]
    number = re.sub(r"[^0-9]", "", newest.id or "")[-9:]
    spread = [notes[-1][0], fmean(p for p, _ in notes), fmean(m.effective_at or 0 for _, m in notes)]
    return [len(notes), place, newest.effective_at, len(newest.text), number or 0, sum(lengths), max(lengths), *spread]


def verdict(clues: Sequence[Clues], status: str) -> CheckVerdict:
    """Return this check's preflight row. Only a generated corpus of full size can fail."""
    families = sorted({one.family for one in clues})
    if len(families) < 2:
        return CheckVerdict(CHECK, True, "Not measured, because it takes two families or more.", [], None, False)
    folds = {family: index % _FOLDS for index, family in enumerate(families[:_MOST_FAMILIES])}
    used = sorted(one for one in clues if one.family in folds)
    right = _cross_validate(used, [folds[one.family] for one in used])
    binding = status in (GENERATED, PUBLIC_KEYS, PRIVATE_CHAT) and len(families) >= _BINDING_FAMILIES
    limit = "The limit is" if binding else f"Only a generated corpus of {_BINDING_FAMILIES} families must stay within"
    accuracy = right / len(used)
    detail = f"Without the text, {right} of {len(used)} target actions were guessed ({accuracy:.1%}). "
    detail += f"{limit} {_MAX_ACCURACY:.0%}."
    return CheckVerdict(CHECK, not binding or accuracy <= _MAX_ACCURACY, detail, [], accuracy, binding)


def _cross_validate(clues: Sequence[Clues], folds: Sequence[int]) -> int:
    """Return how many actions are guessed right when each fold is held out in turn."""
    import numpy as np  # Imported here to keep start-up fast.
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    features = np.array([c.features for c in clues])
    actions = np.array([c.action for c in clues])
    fold_of = np.array(folds)
    right = 0
    with threadpool_limits(1):  # The classifier's threads busy-wait, and would starve the web server.
        for fold in set(folds):
            held_out = fold_of == fold
            training = actions[~held_out]
            guesses = training[0]
            if len(set(training)) > 1:
                trees = HistGradientBoostingClassifier(**_TREES, max_bins=64, random_state=0)
                guesses = trees.fit(features[~held_out], training).predict(features[held_out])
            right += int((guesses == actions[held_out]).sum())
    return right
