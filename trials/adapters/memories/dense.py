"""The arm that retrieves messages with a sentence-embedding model."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from trials.core.errors import InputError, as_question_marks
from trials.core.memory.arm import ArmError, RankingArm
from trials.core.memory.history import Message, PublicHistory, cache_last_result
from trials.core.memory.packet import render

MODEL = "Xenova/all-MiniLM-L6-v2"

_MAX_CACHED_VECTORS = 50_000


def installed() -> bool:
    return find_spec("fastembed") is not None


def require_installed() -> None:
    if not installed():
        raise InputError('The arm dense needs the extra of that name. In a checkout: pip install ".[dense]"')


class Dense(RankingArm):
    """Keeps the messages, headers included, that are nearest to the question by cosine."""

    name = "dense"

    def __init__(self) -> None:
        require_installed()
        # Embeddings are cached by text, since the two histories of a pair share all messages but one.
        self._vectors: dict[str, Any] = {}
        self._matrix_of = cache_last_result(self._matrix)

    def ranking(self, public: PublicHistory) -> list[int]:
        if not public.messages:
            return []
        (question,) = self._embedded([public.question])
        # Rounded, because the last digits depend on which texts shared a batch.
        cosines = (self._matrix_of(public.messages) * question).sum(axis=1, dtype=float).round(4)
        order: list[int] = (-cosines).argsort(kind="stable").tolist()
        return order

    def _matrix(self, messages: Sequence[Message]) -> Any:
        return self._embedded(map(render, messages))

    def _embedded(self, lines: Iterable[str]) -> Any:
        import numpy as np  # NumPy stays out of start-up.

        texts = list(map(as_question_marks, lines))
        if len(self._vectors) > _MAX_CACHED_VECTORS:
            self._vectors.clear()
        if new := sorted({text for text in texts if text not in self._vectors}, key=lambda text: (len(text), text)):
            self._vectors.update(zip(new, _model().embed(new, batch_size=32), strict=True))
        return np.stack([self._vectors[text] for text in texts])


def register_model() -> None:
    """Make `MODEL` known to fastembed."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), 384, "onnx/model.onnx")


@cache
def _model() -> Any:
    register_model()
    from fastembed import TextEmbedding

    try:
        return TextEmbedding(MODEL, threads=1)
    except Exception as error:
        raise ArmError(f"dense could not load {MODEL}, which it downloads from Hugging Face: {error}") from None
