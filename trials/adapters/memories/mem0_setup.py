"""Loads Mem0's package, completes its config, and finds out which rankers it has on this machine."""

import os
import tempfile
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from trials.adapters.calls import as_service_error, secret_of
from trials.adapters.memories import dense
from trials.core.errors import InputError, ServiceError
from trials.core.runs.memory_kinds import FROM_ENVIRONMENT, OPENAI, MemorySettings
from trials.core.runs.settings import Service

_IN_MEMORY = ":memory:"
_KEYWORD_MODEL = "Qdrant/bm25"
# OpenAI refuses a temperature for these models, which Mem0 does not know. The first is Mem0's default.
_REASONING_MODELS = ("gpt-5-mini", "gpt-5-nano", "o4-mini")


@cache
def package() -> Any:
    os.environ["MEM0_TELEMETRY"] = "False"
    # Importing Mem0 writes a settings file, by default in the home folder.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MEM0_DIR"] = folder
        import mem0
    return mem0


def completed_config(settings: MemorySettings, secrets: list[str]) -> dict[str, Any]:
    """Return Mem0's config with the bench's defaults, and append each key read from the environment to `secrets`.

    By default Mem0 keeps files that every user of the machine shares, so here it keeps none unless told to.
    """
    config: dict[str, Any] = {"history_db_path": _IN_MEMORY} | _with_secrets(settings.config or {}, secrets)
    store = _part(config, "vector_store", "qdrant")
    if store["provider"] == "qdrant" and not store["config"].keys() & {"path", "host", "url"}:
        store["config"]["path"] = _IN_MEMORY
    model = _part(config, "llm", "openai")
    embedder = _part(config, "embedder", "openai")
    parts = [model, embedder]
    if config.get("reranker", {}).get("provider") == "llm_reranker":
        reranker = config["reranker"].setdefault("config", {})
        reranker.setdefault("llm", {})
        parts.append(_part(reranker, "llm", reranker.get("provider", "openai")))
        inherited = {key: reranker[key] for key in ("model", "api_key") if key in reranker}
        parts[-1]["config"] = inherited | parts[-1]["config"]
    secret = secret_of(settings)
    secrets += [secret] if secret else []
    for part in (part for part in parts if part["provider"] == "openai"):
        part["config"].setdefault("api_key", secret or "none")
        # Otherwise the address would come from the environment, and the protocol would not show where calls go.
        part["config"].setdefault("openai_base_url", OPENAI)
        name = str(part["config"].get("model", _REASONING_MODELS[0]))
        if part is not embedder and name.startswith(_REASONING_MODELS):
            part["config"].setdefault("is_reasoning_model", True)
    if embedder["provider"] == "fastembed":
        dense.register_model()
    return config


def _part(config: dict[str, Any], name: str, default_provider: str) -> dict[str, Any]:
    part: dict[str, Any] = config.setdefault(name, {})
    part.setdefault("config", {})
    part.setdefault("provider", default_provider)
    return part


def _with_secrets(value: Any, secrets: list[str]) -> Any:
    """Return a copy with each reference to an environment variable resolved, and append those values to `secrets`."""
    if isinstance(value, dict):
        return {key: _with_secrets(member, secrets) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_secrets(member, secrets) for member in value]
    if isinstance(value, str) and value.startswith(FROM_ENVIRONMENT):
        secrets.append(secret_of(Service(api_key_env=value.removeprefix(FROM_ENVIRONMENT))) or "")
        return secrets[-1]
    return value


def rankers_of(settings: MemorySettings) -> list[str]:
    """Return the rankers that Mem0 can load here. It silently skips the others, so each run freezes this list."""
    config = settings.config or {}
    provider = config.get("vector_store", {}).get("provider", "qdrant")
    try:
        with as_service_error(None):
            has_keywords = keyword_model() is not None if provider == "qdrant" else _searches_keywords(provider)
    except ServiceError as error:
        raise InputError(f"Mem0's vector store {provider} cannot be loaded. {error}") from None
    found = {
        "embeddings": True,
        "keywords": has_keywords,
        "names": _has_name_finder(),
        "a reranker": "reranker" in config,
    }
    return [ranker for ranker, is_there in found.items() if is_there]


@cache
def keyword_model() -> Any:
    """Return Qdrant's keyword-ranking model, or None if it is not on disk and cannot be downloaded."""
    if not dense.installed():
        return None
    dense.register_model()
    from fastembed import SparseTextEmbedding
    from huggingface_hub import hf_hub_download

    with suppress(Exception):  # Each library involved has its own exception classes.
        hf_hub_download(_KEYWORD_MODEL, "config.json")  # This fails at once, where fastembed would try for 40 seconds.
        return SparseTextEmbedding(_KEYWORD_MODEL)
    with suppress(Exception):
        return SparseTextEmbedding(_KEYWORD_MODEL, local_files_only=True)
    return None


@cache
def _has_name_finder() -> bool:
    """Return whether spaCy can find names, which Mem0 uses to boost the facts about them."""
    if find_spec("spacy") is None:
        return False
    package()
    return import_module("mem0.utils.spacy_models").get_nlp_full() is not None


def _searches_keywords(provider: str) -> bool:
    package()
    path, _, name = import_module("mem0.utils.factory").VectorStoreFactory.provider_to_class[provider].rpartition(".")
    inherited = import_module("mem0.vector_stores.base").VectorStoreBase.keyword_search
    return getattr(import_module(path), name).keyword_search is not inherited
