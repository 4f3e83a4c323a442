"""Measure how well a cheap classifier picks out a thread's needed messages by their wording."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from trials.core.tasks.revision.checks.preflight import CheckVerdict
from trials.core.tasks.revision.corpus import History, minimal_needs
from trials.core.tasks.revision.generator.domains import Dice

CHECK = "canary"
MEANING = "How well the needed messages can be picked out by their wording"
_MUCH_BETTER = 0.65
_OTHERS = 24
_FOLDS = 5
# More would add time and no precision.
_MOST_FAMILIES = 100


class Sample(NamedTuple):
    """Some messages that name one of a history's projects, with that name masked."""

    family: str
    needed: list[str]
    others: list[str]


def sample_of(history: History) -> Sample:
    public = history.public
    needed = {name for key in history.sealed.key.values() for group in minimal_needs(key) for name in group}
    first, second = public.projects
    naming = [message for message in public.messages if first in message.text or second in message.text]
    others = Dice(history.id).shuffled(message for message in naming if message.id not in needed)[:_OTHERS]
    names = re.compile("|".join(map(re.escape, sorted(public.projects, reverse=True))))
    groups = ([message for message in naming if message.id in needed], others)
    return Sample(history.family, *([names.sub("PROJECT", message.text) for message in group] for group in groups))


def verdict(samples: Sequence[Sample]) -> CheckVerdict:
    """Return this check's preflight row. It only measures, since a corpus in template words is still sound."""
    usable = sorted(sample for sample in samples if sample.needed and sample.others)
    families = sorted({sample.family for sample in usable})[:_MOST_FAMILIES]
    if len(families) < 2:
        return CheckVerdict(CHECK, True, "Not measured, because it takes two families or more.", [], None, False)
    folds = {family: index % _FOLDS for index, family in enumerate(families)}
    rate = fmean(_cross_validate([(folds[sample.family], sample) for sample in usable if sample.family in folds]))
    detail = (
        f"Of two messages that name a project, a classifier trained on other families picks the needed one {rate:.1%} "
        f"of the time. The name alone gives 50%. Over {_MUCH_BETTER:.0%}, the wording gives needed messages away."
    )
    return CheckVerdict(CHECK, True, detail, [], rate, False)


def _cross_validate(samples: Sequence[tuple[int, Sample]]) -> list[float]:
    """Return, for each sample, how often a needed message outranks another, with its fold held out."""
    import numpy as np  # Imported here to keep start-up fast.
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.linear_model import LogisticRegression

    rows = [
        (fold, number, is_needed, text)
        for number, (fold, sample) in enumerate(samples)
        for is_needed, texts in ((True, sample.needed), (False, sample.others))
        for text in texts
    ]
    folds, numbers, needed = (np.array([row[column] for row in rows]) for column in range(3))
    words = HashingVectorizer(token_pattern=r"\w+|\?", ngram_range=(1, 2), n_features=2**16, alternate_sign=False)
    features = words.transform(row[-1] for row in rows)
    scores = np.zeros(len(rows))
    for fold in set(folds):
        model = LogisticRegression(solver="liblinear", C=10, random_state=0)
        model.fit(features[folds != fold], needed[folds != fold])
        scores[folds == fold] = model.decision_function(features[folds == fold])
    leads = (scores[(numbers == n) & needed][:, None] - scores[(numbers == n) & ~needed] for n in range(len(samples)))
    return [float((np.sign(lead).mean() + 1) / 2) for lead in leads]
