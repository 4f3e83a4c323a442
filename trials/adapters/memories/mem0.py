"""Mem0, through its makers' package. It runs in this process, and calls whatever its `config` names."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

from trials.adapters.calls import secret_of, token_counts, within, without_secret
from trials.adapters.failures import as_service_error
from trials.adapters.memories import dense
from trials.core.errors import InputError, ServiceError
from trials.core.memory.interface import Item, Question, Turn
from trials.core.runs.memory_options import FROM_ENVIRONMENT
from trials.core.runs.outside_memory import OutsideMemory
from trials.core.runs.settings import MemorySettings, Service
from trials.core.surrogates import as_question_marks

T = TypeVar("T")

# Mem0 gives a number of memories and the bench wants a number of words. No memory is much shorter than this.
_WORDS_A_MEMORY = 3
_IN_MEMORY = ":memory:"


class Mem0Memory(OutsideMemory):
    """A space is one of its users. Each memory carries the keys of the turns that it was extracted from."""

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        self._settings = settings
        self._secrets: list[str] = []
        self._calling = threading.local()
        self._stored: dict[str, int] = {}
        config = self._config(settings)
        with self._naming_failures():
            self._mem0 = _package().Memory.from_config(config)
        # A store in this process, unlike a server, cannot be used by two threads at once.
        store = config["vector_store"]["config"]
        self._turn: AbstractContextManager[Any] = threading.Lock() if store.get("path") else nullcontext()

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        worded = [turn for turn in turns if turn.line.strip()]
        for batch in self._unsent(space, worded, self._settings.batch or 1):
            text = as_question_marks("\n".join(turn.line for turn in batch))
            options = {"metadata": {"sources": [turn.key for turn in batch]}, "infer": self._settings.infer}
            self._count(space, calls=1)
            reply = self._call(space, partial(self._mem0.add, text, user_id=space, **options))
            self._stored[space] = self._stored.get(space, 0) + len(reply["results"])
        if worded and not self._stored[space]:
            raise ServiceError("bad_reply", "Mem0 stored nothing of its source. Check its language model.")

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        options = {"filters": {"user_id": space}, "top_k": word_cap // _WORDS_A_MEMORY + 1, "threshold": 0}
        self._count(space, calls=1)
        reply = self._call(space, partial(self._mem0.search, as_question_marks(question.text), **options))
        return [Item(found["memory"], (found.get("metadata") or {}).get("sources", ())) for found in reply["results"]]

    def delete(self, space: str) -> None:
        self._stored.pop(space, None)
        self._forget(space)
        self._call(space, partial(self._mem0.delete_all, user_id=space))

    def close(self) -> None:
        self._mem0.close()
        # A store on disk stays locked until its client is closed.
        if close := getattr(getattr(self._mem0.vector_store, "client", None), "close", None):
            close()

    def _call(self, space: str, request: Callable[[], T]) -> T:
        def for_the_space() -> T:
            self._calling.space = space
            with self._naming_failures():
                return request()

        with self._turn:
            return within(self._settings.timeout, for_the_space)

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            with as_service_error(None), _as_its_cause():
                yield
        except ServiceError as error:
            message = str(error)
            for secret in self._secrets:
                message = without_secret(message, secret)
            raise ServiceError(error.kind, message, error.retry_after) from None

    def _config(self, settings: MemorySettings) -> dict[str, Any]:
        """By default Mem0 keeps files that every user of the machine shares, so here it keeps none unless told to."""
        config: dict[str, Any] = {"history_db_path": _IN_MEMORY} | self._with_secrets(settings.config or {})
        store = _part(config, "vector_store", "qdrant")
        if store["provider"] == "qdrant" and not store["config"].keys() & {"path", "host", "url"}:
            store["config"]["path"] = _IN_MEMORY
        model = _part(config, "llm", "openai")
        embedder = _part(config, "embedder", "openai")
        secret = secret_of(settings)
        self._secrets += [secret] if secret else []
        for part in (part for part in (model, embedder) if part["provider"] == "openai"):
            part["config"].setdefault("api_key", secret or "none")
            # Left out, it would come from the environment, and the protocol would not show where the calls go.
            part["config"].setdefault("openai_base_url", "https://api.openai.com/v1")
        if model["provider"] == "openai":
            if settings.infer and os.environ.get("OPENROUTER_API_KEY"):
                raise InputError("OPENROUTER_API_KEY is set, and Mem0 would then ignore its model's address. Unset it.")
            model["config"]["response_callback"] = self._note_tokens
        if embedder["provider"] == "fastembed":
            dense.register_model()
        return config

    def _with_secrets(self, value: Any) -> Any:
        """A copy."""
        if isinstance(value, dict):
            return {key: self._with_secrets(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self._with_secrets, value))
        if isinstance(value, str) and value.startswith(FROM_ENVIRONMENT):
            self._secrets.append(secret_of(Service(api_key_env=value.removeprefix(FROM_ENVIRONMENT))) or "")
            return self._secrets[-1]
        return value

    def _note_tokens(self, model: Any, reply: Any, request: Any) -> None:
        if reply.usage:
            self._count(self._calling.space, **token_counts(reply.usage.prompt_tokens, reply.usage.completion_tokens))


def _part(config: dict[str, Any], name: str, default_provider: str) -> dict[str, Any]:
    part = config.setdefault(name, {})
    if not isinstance(part, dict) or not isinstance(part.setdefault("config", {}), dict):
        raise InputError(f"config.{name}: it must be a table with a provider and a config.")
    part.setdefault("provider", default_provider)
    return part


@contextmanager
def _as_its_cause() -> Iterator[None]:
    """Mem0 wraps its model's errors, and only the cause tells a rate limit from an outage."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if type(error).__name__ == "LLMError" and error.__cause__ else error
        if response := getattr(cause, "response", None):
            vars(cause).update(status=response.status_code, headers=response.headers)
        raise cause from None


@cache
def _package() -> Any:
    os.environ["MEM0_TELEMETRY"] = "False"
    # Importing it writes a file of settings, by default in the home folder.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEM0_DIR"] = folder
        import mem0
    return mem0
