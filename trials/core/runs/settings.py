"""The settings of models and reviewers (where a service is and how to call it), with defaults and validation."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, Final, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from trials.core.errors import Fault, quoted
from trials.core.formats.text import Name, Value

# Protocols and stored traces call the model "worker". Everywhere else, a worker is Celery's.
MODEL: Final = "worker"
SERVICE_NAMES = {MODEL: "model", "memory": "memory", "reviewer": "reviewer"}

MAX_CONCURRENCY = 256
MAX_TIMEOUT = 1800
# If no token limit is set, a call starts at the first of these, and a cut-off reply is retried at up to the second.
FIRST_TOKEN_LIMIT = 1024
HIGHEST_TOKEN_LIMIT = 16_384
DEFAULT_RETRIES = 2
HOSTED_JEV = "https://api.typesafe.ai"
# Jev's SDK reads its address from this.
JEV_ADDRESS_VARIABLE = "TYPESAFE_BASE_URL"

Temperature = Annotated[float, msgspec.Meta(ge=0, le=2)] | Literal["default"]
TokenLimit = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
ReasoningEffort = Annotated[str, msgspec.Meta(pattern=r"^[a-z_-]{1,20}$")]

# The prefixes of some providers' API keys, followed by mixed-case text.
_KEY_PREFIX = re.compile(r"(gsk|hf|sk|pk|r8|fw|ghp|rb)_(?=\w*[a-z])(?=\w*[A-Z])\w{10}|AIza\w{10}")
_MAX_EXTRA_BODY_CHARS = 16_000
_SECRET = re.compile(r'(?i)(api[_-]?key|access[_-]?(key|token)|authorization|password|secret)": "[^"]{8}')
_OWN_KEYS = ("temperature", "max_tokens", "max_completion_tokens", "reasoning_effort")
# In `extra_body`, these would make the report misdescribe the request that was sent, or would publish a secret.
_RESERVED_KEYS = ("model", "models", "messages", "response_format", "stream", "n", "api_key", "api_base", "base_url")


class Service(Value, frozen=True, omit_defaults=False, kw_only=True):
    # Set when the address came from an endpoint that an admin registered.
    endpoint: Name | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT)] = 300
    retries: Annotated[int, msgspec.Meta(ge=0, le=10)] = DEFAULT_RETRIES


class Price(Value, frozen=True):
    """The price of a million tokens, in any one currency."""

    input: Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]
    output: Annotated[float, msgspec.Meta(ge=0, le=1_000_000)]


class Chat(Service, frozen=True, kw_only=True):
    """An OpenAI-compatible chat endpoint."""

    model_name: Name | None = msgspec.field(default=None, name="model")
    # "default" sends none, which leaves it to the server.
    temperature: Temperature = 0
    # A server takes the limit under one of these two names. With neither, the client finds one that works.
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    reasoning_effort: ReasoningEffort | None = None
    json_schema: bool = False
    # Further keys of every request.
    extra_body: dict[str, Any] = {}
    price: Price | None = None

    @property
    def token_limit(self) -> int | None:
        return self.max_tokens or self.max_completion_tokens


class ModelSettings(Chat, frozen=True, kw_only=True):
    name: Name | None = None

    @property
    def shown_name(self) -> str:
        """The model's name in tables."""
        return self.name or self.model_name or ""


class ReviewerSettings(Chat, frozen=True, kw_only=True):
    kind: Literal["jev", "llm"] = "jev"
    # Filled in before freezing, since it can depend on the model's.
    temperature: Temperature | None = None  # type: ignore[assignment]
    threshold: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.6


def address_faults(base_url: str | None, api_key_env: str | None) -> Iterator[Fault]:
    """Yield what is wrong with an address or a key's variable. Neither is quoted, since a wrong one may be a secret."""
    if api_key_env is not None and not is_variable_name(api_key_env):
        yield Fault(
            "api_key_env", "give the name of an environment variable, such as MODEL_KEY, and never the key itself."
        )
    if base_url is None:
        return
    try:
        url = urlsplit(base_url)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or not base_url.isprintable() or " " in base_url:
        yield Fault("base_url", "it must be an address such as http://127.0.0.1:8080/v1.")
    elif "@" in url.netloc or url.query or url.fragment:
        yield Fault("base_url", "it may hold no password and no query, because it is stored. Use api_key_env.")


def is_variable_name(text: str) -> bool:
    """Return whether this is a variable's name and not an API key. Groq's and Hugging Face's keys are legal names."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", text):
        return False
    return not _KEY_PREFIX.match(text) and not any(map(_looks_random, text.split("_")))


def _looks_random(word: str) -> bool:
    """Guess whether this is part of a key, whose case or kind of character changes every two or three places."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", word)
    if len(word) >= 32 or (len(word) >= 20 and any(map(str.isdigit, pieces))):
        return True
    return len(word) >= 12 and not word.isupper() and len(word) <= 2.5 * len(pieces)


def completed_reviewer(reviewer: ReviewerSettings, model: Chat) -> ReviewerSettings:
    if reviewer.kind == "jev":
        key = reviewer.api_key_env or "TYPESAFE_API_KEY"
        reviewer = replace(reviewer, model_name=reviewer.model_name or "jev-latest", api_key_env=key)
    else:
        reviewer = _inherit_from_model(reviewer, model)
    return replace(reviewer, temperature=reviewer.temperature or 0.0)


def _inherit_from_model(reviewer: ReviewerSettings, model: Chat) -> ReviewerSettings:
    """Give an `llm` reviewer the model's token limit and, if it is the same model, its other settings too."""
    if reviewer.base_url is None:
        server = {"endpoint": model.endpoint, "base_url": model.base_url, "api_key_env": model.api_key_env}
        reviewer = replace(reviewer, model_name=reviewer.model_name or model.model_name, **server)
    if reviewer.token_limit is None and reviewer.base_url == model.base_url:
        reviewer = replace(reviewer, max_tokens=model.max_tokens, max_completion_tokens=model.max_completion_tokens)
    elif reviewer.token_limit is None:
        reviewer = replace(reviewer, max_tokens=model.token_limit)
    if (reviewer.base_url, reviewer.model_name) != (model.base_url, model.model_name):
        return reviewer
    if reviewer.temperature is None and model.temperature == "default":
        reviewer = replace(reviewer, temperature="default")
    return replace(
        reviewer,
        reasoning_effort=reviewer.reasoning_effort or model.reasoning_effort,
        extra_body=reviewer.extra_body or model.extra_body,
        price=reviewer.price or model.price,
    )


def chat_faults(chat: Chat) -> Iterator[Fault]:
    if not (chat.model_name and chat.model_name.isprintable()):
        yield Fault("model", "give the model's name.")
    if chat.max_tokens and chat.max_completion_tokens:
        yield Fault("max_completion_tokens", "give it or max_tokens, and not both.")
    for key in chat.extra_body:
        if key in _OWN_KEYS:
            yield Fault("extra_body", f"{key} is a key of its own. Write it beside extra_body.")
        elif key in _RESERVED_KEYS:
            yield Fault("extra_body", f"it may not hold {quoted(key)}, which the bench sets or must control.")
    try:
        text = json.dumps(chat.extra_body, allow_nan=False)
        if _SECRET.search(text):
            yield Fault(
                "extra_body", "a protocol is published, so it may hold no secret. Name a key's variable in api_key_env."
            )
        if len(text) > _MAX_EXTRA_BODY_CHARS:
            yield Fault("extra_body", f"it is over the limit of {_MAX_EXTRA_BODY_CHARS:,} characters.")
    except (TypeError, ValueError, RecursionError):
        yield Fault("extra_body", "it holds a value that JSON cannot, such as a date or nan.")
