"""The chat client, on what providers really send."""

import json
import re
import socket
import threading
import time
import tomllib
from contextlib import nullcontext, suppress
from email.utils import formatdate
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.scripted import Raw
from tests.support.service import free_port
from trials.adapters import json_client
from trials.adapters.calls import proxy_for, without_password
from trials.adapters.chat import ChatModel, read_completion
from trials.adapters.reviewers.jev import JevReviewer
from trials.adapters.truncation import TruncationCheck
from trials.core.errors import InputError, ServiceError
from trials.core.runs.calling import Learned
from trials.core.runs.settings import Chat, ReviewerSettings
from trials.core.tasks.registry import read_run_protocol

ROOT = Path(__file__).parents[2]
LONG = [{"role": "user", "content": "word " * 6000}]
ASKED = [{"role": "user", "content": '{"question": "", "evidence": []}'}]


def read(message, sent=ASKED, **more):
    """The server's count of tokens grows as it should for a longer prompt."""
    reply = {"choices": [{"message": message, "finish_reason": "stop"}]} | more
    completion = read_completion(json.dumps(reply), {}, None)
    tokens = completion.usage.get("input_tokens", 0)
    TruncationCheck(Learned()).require_whole(sent, tokens, lambda longer: tokens + 70)
    return completion


def error_of(call):
    with pytest.raises(ServiceError) as raised:
        call()
    return raised.value


def ask(url):
    return ChatModel(Chat(base_url=url, model_name="m")).complete(ASKED, {})


@pytest.mark.parametrize(
    "message",
    [None, {"content": 7}, {"content": [{"type": "image_url"}]}, {"content": ["a"]}, {"tool_calls": [{"id": "1"}]}],
)
def test_a_shape_that_is_not_understood_is_never_an_empty_draft(message):
    assert error_of(lambda: read(message)).kind == "bad_reply"


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"code": 429}, "rate_limited"),
        ({"code": "rate_limit_exceeded"}, "rate_limited"),
        ({"code": "401"}, "rejected"),
        ({"code": 402}, "no_quota"),
        ({"type": "insufficient_quota"}, "no_quota"),
        ("It broke.", "server_error"),
    ],
)
def test_an_error_inside_a_200_counts_as_its_status(error, kind):
    assert error_of(lambda: read_completion(json.dumps({"error": error}), {}, None)).kind == kind


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_reasoning_is_kept_under_either_name(key):
    assert read({"content": "a", key: "Hm"}).reasoning == "Hm"


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"prompt_tokens": 0},
        {"prompt_tokens": 7000},
        {"prompt_tokens": 1000, "cache_read_input_tokens": 6000},
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 6000}},
    ],
)
def test_cached_tokens_and_missing_usage_are_no_truncation(usage):
    assert read({"content": "a"}, LONG, usage=usage).text == "a"


@pytest.mark.parametrize(
    ("sent", "cached"),
    [(LONG, 0), (LONG, 4000), ([{"role": "user", "content": "端口" * 20_000}], 0)],
    ids=["plain", "cached", "unspaced"],
)
def test_far_fewer_tokens_than_words_are(sent, cached):
    usage = {"prompt_tokens": 4096, "prompt_tokens_details": {"cached_tokens": cached}}
    assert error_of(lambda: read({"content": "a"}, sent, usage=usage)).kind == "truncated"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "2"}, 2),
        ({"retry-after": "0.5"}, 0.5),
        ({"Retry-After-Ms": "1500", "Retry-After": "9"}, 1.5),
        ({"Retry-After-Ms": "soon", "Retry-After": "9"}, 9),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "Mon, 01 Jan 1990 00:00:00 GMT"}, None),
        ({}, None),
    ],
)
def test_the_wait_that_a_server_asks_for_is_read(scripted, headers, seconds):
    scripted.fault = lambda service, number: Raw(429, {}, headers)
    assert error_of(lambda: ask(scripted.url)).retry_after == seconds


def test_a_wait_may_be_a_date(scripted):
    scripted.fault = lambda service, number: Raw(429, {}, {"Retry-After": formatdate(time.time() + 500, usegmt=True)})
    assert 400 < error_of(lambda: ask(scripted.url)).retry_after <= 500


def test_a_refused_connection_is_no_time_out():
    assert error_of(lambda: ask(f"http://127.0.0.1:{free_port()}")).kind == "connection"


def test_a_reply_has_a_limit(scripted, monkeypatch):
    monkeypatch.setattr(json_client, "MAX_REPLY_BYTES", 20)
    assert "over the limit" in str(error_of(lambda: ask(scripted.url)))


def test_a_redirect_is_followed(scripted):
    scripted.fault = lambda service, number: Raw(307, {}, {"Location": "/moved"}) if number == 1 else None
    assert ask(scripted.url).model == "scripted-1"


def test_a_proxy_carries_the_call_and_gets_its_password(scripted):
    proxy = scripted.url.replace("://", "://me:secret@")
    address = f"http://127.0.0.1:{free_port()}"
    ChatModel(Chat(base_url=address, model_name="m"), proxy).complete(ASKED, {})
    assert scripted.requests[0].path == f"{address}/chat/completions"
    assert scripted.requests[0].headers["proxy-authorization"] == "Basic bWU6c2VjcmV0"
    assert without_password(proxy) == scripted.url.removeprefix("http://")


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [("127.0.0.2", False), ("localhost", False), ("[::1]", False), ("spared.example", False), ("a.example", True)],
)
def test_only_calls_to_other_machines_take_the_environments_proxy(monkeypatch, host, is_proxied):
    monkeypatch.setenv("http_proxy", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "spared.example")
    assert proxy_for(f"http://{host}:8080/v1") == ("http://127.0.0.1:1" if is_proxied else None)


def test_the_environment_cannot_move_a_jev_that_was_frozen_as_hosted(monkeypatch):
    monkeypatch.setenv("TYPESAFE_BASE_URL", "http://127.0.0.1:1")
    with pytest.raises(InputError, match="TYPESAFE_BASE_URL is set"):
        JevReviewer(ReviewerSettings(), None)


@pytest.mark.parametrize(("tokens", "is_truncated"), [(4096, True), (4097, False), (8192, False)])
def test_a_full_window_is_a_truncation_even_with_fewer_words_than_tokens(tokens, is_truncated):
    records = [{"role": "user", "content": "[E05] t=30 " * 1000}]
    with pytest.raises(ServiceError, match=r"truncated.* size of a context window") if is_truncated else nullcontext():
        assert read({"content": "a"}, records, usage={"prompt_tokens": tokens}).text == "a"


def test_a_server_that_trickles_meets_the_time_out():
    def trickle():
        with listener.accept()[0] as peer, suppress(OSError):
            peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            while True:
                peer.sendall(b"1\r\n \r\n")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        model = ChatModel(Chat(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", model_name="m", timeout=0.2))
        assert error_of(lambda: model.complete(ASKED, {})).kind == "timeout"


@pytest.mark.parametrize("provider", ["OpenAI", "Anthropic", "Gemini", "OpenRouter", "Ollama", "vLLM", "llama.cpp"])
def test_the_manuals_block_makes_a_call(provider, scripted, monkeypatch):
    block = re.search(rf"### {provider}.*?```toml\n(.*?)```", (ROOT / "docs/providers.md").read_text(), re.DOTALL)[1]
    settings = read_run_protocol(tomllib.loads(block) | {"modes": ["baseline"]}).completed().model
    monkeypatch.setenv(settings.api_key_env or "UNUSED", "a key")
    assert ChatModel(replace(settings, base_url=scripted.url)).complete(ASKED, {}).model == "scripted-1"
