import re

from trials.core.memory.arm import Arm, fill, once_a_history
from trials.core.memory.history import PublicHistory
from trials.core.memory.packet import render

_WORD = re.compile(r"[^\W_]+")


class Bm25(Arm):
    """Keeps the messages that share the most telling words with the question, headers included."""

    name = "bm25"
    title = "Keyword search"

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, _best_first(public), word_cap)


@once_a_history
def _best_first(public: PublicHistory) -> list[int]:
    import bm25s  # It loads SciPy, which stays out of start-up.
    from bm25s.stopwords import STOPWORDS_EN

    ignored = frozenset(STOPWORDS_EN)

    def terms(text: str) -> list[str]:
        return [word for word in _WORD.findall(text.lower()) if word not in ignored]

    documents, query = [terms(render(message)) for message in public.messages], terms(public.question)
    if not query or not any(documents):
        return []
    index = bm25s.BM25(dtype="float64")
    index.index(documents, show_progress=False)
    scores = index.get_scores(query).round(9).tolist()
    # Of two equal matches, the later is likelier to be the one that stands.
    return sorted((p for p, score in enumerate(scores) if score > 0), key=lambda p: (-scores[p], -p))
