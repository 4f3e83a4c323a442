"""Arms as a form offers them."""

import json
from collections.abc import Mapping

from django.utils.html import format_html

from trials.core.formats.tables import plain
from trials.core.memory.built_in import BUILT_IN, USUAL, arms_for
from trials.presentation.forms import KeepingSelect

_ABOUT = {
    "decision_ledger": "the two projects' records, newest first. Labelled corpora only",
    "summary_recent": "those records, and then the last messages. Labelled corpora only",
    "latest_per_premise": "only the notes that still stand. Labelled corpora only",
    "nn_full": "the messages most like the question",
    "nn_projected": "the same, in fewer dimensions",
    "hme_hybrid": "a slot for a memory that does not ship",
    "recent": "the last messages",
    "bm25": "the best matches for the question's words, by BM25",
    "dense": "the nearest messages, by a small embedding model",
    "keyword_tracker": "follows aliases and replies, with no model. For threads",
    "needed_only": "a perfect memory, made from the key. Threads only",
    "no_memory": "a control that shows nothing",
    "full_history": "a control that shows everything, with no cap",
    "baseline": "the model alone",
    "memory": "the model with the memory",
    "reviewer": "the model with the reviewer",
    "combined": "the model with both",
}


def arm_label(name: str, title: str) -> str:
    """Beside a checkbox. `name` may also be a mode of the recall task."""
    about = _ABOUT.get(name, "")
    return format_html(
        '<span><span title="{}">{}</span> <span class="quiet">{}</span></span>', name, plain(title), about
    )


def corpus_select(styles: Mapping[str, str]) -> KeepingSelect:
    """`styles` is by corpus. With these, arms.js fits the form's arms and word cap to the corpus that is chosen."""
    suits = {
        style: usual._asdict() | {"unfit": sorted(BUILT_IN.keys() - arms_for(style).keys())}
        for style, usual in USUAL.items()
    }
    return KeepingSelect({"data-styles": json.dumps(styles), "data-suits": json.dumps(suits)})
