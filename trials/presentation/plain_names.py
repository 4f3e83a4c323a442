"""Plain names for the identifiers in sentences that files, the console and pages all share."""

import re

from django.utils.text import capfirst

from trials.core.formats.tables import Term, in_a_sentence
from trials.core.memory.built_in import BUILT_IN, named
from trials.core.tasks.revision.metrics import METRIC_NAMES

_NAMES = {
    **{name: in_a_sentence(named(name)) for name in (*BUILT_IN, "dense")},
    # The other metrics are ordinary words too.
    **{name: in_a_sentence(Term(name, title)) for name, title in METRIC_NAMES.items() if "_" in name},
    "max_cost": "the most to spend",
}
# Text in quotes is a user's own. A plain name may hold an identifier, as "recent messages" does.
_LEFT_ALONE = '"[^"]*"|(?i:' + "|".join(re.escape(plain) for name, plain in _NAMES.items() if plain != name) + ")"
# A longer name that only holds one of ours is a user's own too.
_TO_SKIP_OR_NAME = re.compile(rf"{_LEFT_ALONE}|(?<![\w./-])({'|'.join(_NAMES)})(?![\w/-]|\.\w)")


def with_plain_names(sentences: str) -> str:
    return _TO_SKIP_OR_NAME.sub(_plain_name, sentences)


def _plain_name(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0]
    before = found.string[: found.start()].rstrip()
    begins_a_sentence = not before or before.endswith(".")
    return str(capfirst(_NAMES[found[1]])) if begins_a_sentence else _NAMES[found[1]]
