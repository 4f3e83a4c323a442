"""The kinds of outside memory, and their settings: keys, defaults, prices and validation."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import fields, replace

from trials.core.errors import Fault
from trials.core.formats.text import Name, Text, Value
from trials.core.memory.effort import EMBEDDER_PART, MODEL_PART
from trials.core.memory.search import Search
from trials.core.runs.settings import (
    MAX_CONCURRENCY,
    Chat,
    Price,
    ReasoningEffort,
    Service,
    Temperature,
    TokenLimit,
    address_faults,
    chat_faults,
    is_variable_name,
)

_MAX_CONFIG_CHARS = 64_000
ONLY_COMMANDS_START = "only a protocol on the command line may start a program. Give base_url instead."
# In Mem0's `config` and a command's `env`, a string with this prefix is read from the variable that it names.
FROM_ENVIRONMENT = "env:"
OPENAI = "https://api.openai.com/v1"
# Mem0's embedders that run in this process, and cost nothing.
LOCAL_EMBEDDERS = ("fastembed", "huggingface")

_SERVER_KEYS = ("base_url", "api_key_env")
_CHAT_KEYS = ("model", "temperature", "max_tokens", "max_completion_tokens", "reasoning_effort", "extra_body")
# Keys that change how a memory is called, but not what it returns.
_OPERATIONAL_KEYS = (
    "endpoint",
    "api_key_env",
    "timeout",
    "retries",
    "concurrency",
    "keep_banks",
    "price",
    "embedder_price",
)
# A local server often wants a placeholder key, such as "none". No real key is this short.
_MAX_PLACEHOLDER_KEY_CHARS = 15


# For each tool of a memory over MCP: the marks that its arguments may hold, starting with the one that they must.
TOOL_MARKS = {
    "add_tool": ("text", "key", "date", "space", "folder"),
    "search_tool": ("query", "space", "folder"),
    "delete_tool": ("space", "folder"),
}
MARK = re.compile(r"\{(space|folder|key|text|date|query)\}")


class ToolCall(Value, frozen=True):
    name: Name
    arguments: dict[str, Any] = {}


class MemoryKind(NamedTuple):
    # What the admin site calls it.
    title: str
    # The factory that builds its `OutsideMemory` from settings: "module:name", in `trials.adapters.memories`.
    client: str
    # The keys that it takes, besides those that every kind has.
    keys: Sequence[str]
    defaults: Mapping[str, Any] = {}
    # Increase this when the requests to the memory change, so that cached packets are not reused.
    version: int = 1
    # True if it always returns its own words. Otherwise only its packets show whether it does.
    rewrites: bool = False


# Protocols, endpoints, the admin site and every command take their kinds from here.
MEMORY_KINDS = {
    "http": MemoryKind("A memory over HTTP", "http:HttpMemory", (*_SERVER_KEYS, "batch", "price", "search")),
    "mem0": MemoryKind(
        "Mem0",
        "mem0:Mem0Memory",
        ("api_key_env", "batch", "config", "infer", "price", "embedder_price", "search"),
        {"batch": 20, "config": {}, "infer": True},
        rewrites=True,
    ),
    "hindsight": MemoryKind(
        "Hindsight",
        "hindsight:for_packets",
        (*_SERVER_KEYS, "batch", "budget", "price", "shows_originals", "search"),
        {"batch": 10, "budget": "mid"},
        version=2,
        rewrites=True,
    ),
    "compaction": MemoryKind(
        "Compaction by a chat model",
        "compaction:CompactionMemory",
        (*_SERVER_KEYS, "batch", *_CHAT_KEYS, "price"),
        {"batch": 50, "temperature": 0.0},
        rewrites=True,
    ),
    "aml": MemoryKind(
        "A memory with the Agent Memory Leaderboard's contract",
        "aml:AmlMemory",
        (*_SERVER_KEYS, "top_k", "price", "search"),
        {"top_k": 100},
    ),
    "mcp": MemoryKind(
        "A memory over MCP",
        "mcp:McpMemory",
        (*_SERVER_KEYS, "command", "env", *TOOL_MARKS, "items", "batch", "price", "search"),
        {"batch": 1},
    ),
    "python": MemoryKind(
        "A memory that is installed in Python", "installed:from_entry_point", ("entry_point", "price", "search")
    ),
}
if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[("builtin", *MEMORY_KINDS)]


class MemorySettings(Service, frozen=True, kw_only=True):
    """An outside memory's settings. A key that is unset by default is only for the kinds that `MEMORY_KINDS` names."""

    kind: KindName = "builtin"
    keep_banks: bool = False
    # A label for the reports, and part of the key under which `--cache` finds its packets.
    version: Name | int | None = None
    # How many spaces are filled at once.
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=MAX_CONCURRENCY)] = 1
    # How many turns go in one call.
    batch: Annotated[int, msgspec.Meta(ge=1, le=100_000)] | UnsetType = UNSET
    # It overrides the protocol's.
    search: Search | UnsetType = UNSET
    budget: Literal["low", "mid", "high"] | UnsetType = UNSET
    # The reader gets the original messages behind Hindsight's facts, up to the cap, in place of the facts.
    shows_originals: bool | UnsetType = UNSET
    config: dict[str, Any] | UnsetType = UNSET
    infer: bool | UnsetType = UNSET
    entry_point: Name | UnsetType = UNSET
    top_k: Annotated[int, msgspec.Meta(ge=1, le=10_000)] | UnsetType = UNSET
    # The program that serves MCP on its standard streams, and the variables that it gets.
    command: Annotated[tuple[Text, ...], msgspec.Meta(min_length=1, max_length=100)] | UnsetType = UNSET
    env: Annotated[dict[Name, Text], msgspec.Meta(max_length=100)] | UnsetType = UNSET
    add_tool: ToolCall | UnsetType = UNSET
    search_tool: ToolCall | UnsetType = UNSET
    delete_tool: ToolCall | UnsetType = UNSET
    # A JMESPath expression that picks the texts from a search's structured content.
    items: Annotated[str, msgspec.Meta(min_length=1, max_length=1000)] | UnsetType = UNSET
    # The price of its model's tokens, or of the tokens that it reports.
    price: Price | UnsetType = UNSET
    embedder_price: Price | UnsetType = UNSET
    # These are as in `Chat`.
    model_name: Name | UnsetType = msgspec.field(default=UNSET, name="model")
    temperature: Temperature | UnsetType = UNSET
    max_tokens: TokenLimit | UnsetType = UNSET
    max_completion_tokens: TokenLimit | UnsetType = UNSET
    reasoning_effort: ReasoningEffort | UnsetType = UNSET
    extra_body: dict[str, Any] | UnsetType = UNSET

    def unpriced(self) -> "MemorySettings":
        return replace(self, price=UNSET, embedder_price=UNSET)


def completed_memory(name: str, memory: MemorySettings, model: Chat | None = None) -> MemorySettings:
    """Fill in the defaults of the memory's kind. Compaction with no address of its own uses the run's `model`."""
    defaults = dict(MEMORY_KINDS[memory.kind].defaults) if memory.kind in MEMORY_KINDS else {}
    if memory.kind == "python":
        defaults["entry_point"] = name
    if memory.kind == "mem0" and memory.infer is False:
        defaults["batch"] = 1  # Each turn is then stored as it is, and keeps a source of its own.
    if memory.kind == "compaction" and memory.base_url is None and model is not None:
        memory = replace(memory, base_url=model.base_url, api_key_env=model.api_key_env)
        inherited = ("model_name", "temperature", "reasoning_effort", "extra_body")
        defaults |= {key: value for key in inherited if (value := getattr(model, key))}
        if memory.max_tokens is UNSET and model.max_completion_tokens:
            defaults["max_completion_tokens"] = model.max_completion_tokens
    return replace(memory, **{key: value for key, value in defaults.items() if getattr(memory, key) is UNSET})


def chat_of(memory: MemorySettings) -> Chat:
    """Return the settings of the chat model that writes a compaction memory's summary."""
    stated = {field.name: getattr(memory, field.name, UNSET) for field in fields(Chat)}
    return Chat(**{key: value for key, value in stated.items() if value is not UNSET})


def paid_parts(memory: MemorySettings, models: Iterable[Chat] = ()) -> dict[str, Price | None]:
    """Return the price, or None, of each model or embedder that the bench itself calls for a memory.

    If the memory's model is one of the run's `models`, it inherits that model's price.
    """
    own = memory.price or None
    named = _model_of(memory)
    prices = (one.price for one in models if one.price and _address(one.base_url, one.model_name) == named)
    inherited = next(prices, None)
    parts = {MODEL_PART: own or inherited} if named else {}
    if memory.kind == "mem0" and _mem0_part(memory, "embedder")[0] not in LOCAL_EMBEDDERS:
        parts[EMBEDDER_PART] = memory.embedder_price or own or inherited
    return parts


def _model_of(memory: MemorySettings) -> tuple[str, str] | None:
    if memory.kind == "compaction":
        return _address(memory.base_url, memory.model_name or None)
    if memory.kind == "mem0" and (memory.infer or _mem0_part(memory, "reranker")[0] == "llm_reranker"):
        _, config = _mem0_part(memory, "llm")
        return _address(config.get("openai_base_url", OPENAI), config.get("model"))
    return None


def _address(base_url: object, model: object) -> tuple[str, str]:
    return str(base_url).rstrip("/"), str(model)


def _mem0_part(memory: MemorySettings, name: str) -> tuple[object, dict[str, Any]]:
    """Return the provider and the config of one part of Mem0, such as "embedder"."""
    part = (memory.config or {}).get(name, {})
    return part.get("provider", "openai"), part.get("config", {})


def what_shapes_its_packets(memory: MemorySettings) -> dict[str, Any]:
    """Return the settings that affect packets, except two that an arm's version holds separately."""
    ignored = (*_OPERATIONAL_KEYS, "shows_originals", "search")
    return {key: value for key, value in msgspec.to_builtins(memory).items() if key not in ignored}


def stray_key_faults(memory: MemorySettings) -> Iterator[Fault]:
    for field in fields(memory):
        kinds = [name for name, kind in MEMORY_KINDS.items() if field.encode_name in kind.keys]
        if kinds and memory.kind not in kinds and getattr(memory, field.name) != field.default:
            yield Fault(
                field.encode_name, f"a memory of the kind {memory.kind} has none. It is for {', '.join(kinds)}."
            )


def memory_faults(memory: MemorySettings) -> Iterator[Fault]:
    """Yield what is wrong with a completed memory whose packets are built before the first trial."""
    if memory.kind == "builtin":
        yield Fault("kind", f"give one of {', '.join(MEMORY_KINDS)}.")
        return
    yield from stray_key_faults(memory)
    yield from address_faults(memory.base_url, memory.api_key_env)
    if memory.keep_banks:
        yield Fault("keep_banks", "only the hindsight memory of the recall modes can keep its banks.")
    if memory.kind == "mcp":
        yield from _mcp_faults(memory)
    elif memory.base_url is None and "base_url" in MEMORY_KINDS[memory.kind].keys:
        yield Fault("base_url", "it is missing.")
    if memory.kind == "compaction":
        yield from chat_faults(chat_of(memory))
    if memory.config is not UNSET:
        yield from _config_faults(memory.config)


def why_spaces_stay(name: str, memory: MemorySettings) -> str | None:
    if memory.kind == "aml" or (memory.kind == "mcp" and memory.base_url and not memory.delete_tool):
        return f'{name} has no way to delete a space. Each stays on its server, under a name that starts "revbench-".'
    return None


def _mcp_faults(memory: MemorySettings) -> Iterator[Fault]:
    if memory.endpoint and memory.command:
        yield Fault("command", ONLY_COMMANDS_START)
    if bool(memory.command) == bool(memory.base_url):
        yield Fault("command", "give it or base_url, and not both.")
    if memory.env and not memory.command:
        yield Fault("env", "it is for a command.")
    if memory.api_key_env and memory.command:
        yield Fault("api_key_env", f'it is for a base_url. In env, write "{FROM_ENVIRONMENT}VARIABLE".')
    for key in (key for key in ("command", "env") if getattr(memory, key)):
        yield from _mark_faults(key, msgspec.to_builtins(getattr(memory, key)), ("space", "folder"), ())
    for key, marks in TOOL_MARKS.items():
        if tool := getattr(memory, key):
            # On a shared server, only the arguments keep one space apart from another.
            needed = [*marks[: key != "delete_tool"], *["space"] * (not memory.command)]
            yield from _mark_faults(f"{key}.arguments", tool.arguments, marks[: None if memory.command else -1], needed)
        elif key != "delete_tool":
            yield Fault(key, "it is missing.")


def _mark_faults(path: str, value: Any, allowed: Sequence[str], needed: Sequence[str]) -> Iterator[Fault]:
    if faults := list(_json_faults(path, value)):
        yield from faults
        return
    text = json.dumps(value)
    if "\\u0000" in text:
        yield Fault(path, "it holds a NUL.")
    marks = set(MARK.findall(text))
    yield from (Fault(path, f"{{{mark}}} has no value here.") for mark in sorted(marks - set(allowed)))
    for mark in (mark for mark in needed if mark not in marks):
        why = " Without it, every history would share one memory." * (mark == "space")
        yield Fault(path, f"they must use {{{mark}}}.{why}")


def _config_faults(config: dict[str, Any]) -> Iterator[Fault]:
    for name in ("llm", "embedder", "vector_store", "reranker"):
        part = config.get(name, {})
        if not isinstance(part, dict) or not isinstance(part.get("config", {}), dict):
            yield Fault(f"config.{name}", "it must be a table with a provider and a config.")
    yield from _json_faults("config", config)


def _json_faults(path: str, value: Any) -> Iterator[Fault]:
    try:
        if len(json.dumps(value, allow_nan=False)) > _MAX_CONFIG_CHARS:
            yield Fault(path, f"it is over the limit of {_MAX_CONFIG_CHARS:,} characters.")
        yield from _secret_faults(path, value)
    except (TypeError, ValueError, RecursionError):
        yield Fault(path, "it holds a value that JSON cannot, such as a date or nan.")


def _secret_faults(path: str, value: Any) -> Iterator[Fault]:
    """Yield a fault for each value that looks like a secret, without quoting it."""
    if isinstance(value, dict | list | tuple):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secret_faults(f"{path}.{key}", member)
    elif isinstance(value, str) and value.startswith(FROM_ENVIRONMENT):
        if not is_variable_name(value.removeprefix(FROM_ENVIRONMENT)):
            yield Fault(path, f"after {FROM_ENVIRONMENT} give the name of an environment variable, and never the key.")
    elif isinstance(value, str) and not MARK.search(value) and _looks_secret(path.rpartition(".")[2].lower(), value):
        yield Fault(path, f'a protocol is published, so it may hold no secret. Write "{FROM_ENVIRONMENT}VARIABLE".')


def _looks_secret(key: str, value: str) -> bool:
    if re.search(r"://[^/\s@]*:[^/\s@]*@|password=", value) or (value and re.search("password|secret", key)):
        return True
    return bool(re.search(r"(key|token|authorization)$", key)) and len(value) > _MAX_PLACEHOLDER_KEY_CHARS
