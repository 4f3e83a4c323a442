"""Starts the real servers that install.sh installed, on loopback, and stops them again."""

import json
import os
import subprocess
import tempfile
import threading
import tomllib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from tests.support.servers import Postgres
from tests.support.service import free_port, wait_for
from trials.adapters.memories.dense import Dense
from trials.core.formats.text import fixture

MODEL = "distilgpt2"
INSTALLED = Path(os.environ.get("REAL_SERVERS", "/var/tmp/revbench-real-servers"))
_PROGRAMS = INSTALLED / "programs" / "bin"
AML_KEY = "only-for-this-machine"
_COMMANDS = {
    "mcp-memory": [str(INSTALLED / "npm/node_modules/.bin/mcp-server-memory")],
    "mcp-basic-memory": [str(INSTALLED / "basic-memory/bin/basic-memory"), "mcp"],
}


@contextmanager
def _serving(command, url, folder, **options):
    def healthy():
        assert process.poll() is None, log.read_text()
        with suppress(requests.ConnectionError, requests.Timeout):
            return requests.get(f"{url}/health", timeout=5).ok

    log = folder / "server.log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, cwd=folder, **options) as process:
        try:
            wait_for(healthy, 300)
            yield url
        finally:
            process.terminate()


@contextmanager
def llama(*options):
    port = free_port()
    command = [_PROGRAMS / "llama-server", "-m", INSTALLED / "chat-q8.gguf", "--alias", MODEL, "-c", "8192", "-np", "1"]
    command += ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]  # On a CPU, long prompts are answered faster so.
    command += ["--host", "127.0.0.1", "--port", str(port), "--offline", "--no-ui", *options]
    command += ["--threads", "1"]  # Its threads wait by spinning, so on a busy machine more of them are slower.
    with tempfile.TemporaryDirectory() as folder, _serving(command, f"http://127.0.0.1:{port}", Path(folder)) as url:
        yield f"{url}/v1"


@contextmanager
def hindsight(model_url=None):
    """With no language model, it stores text unchanged."""
    port = free_port()
    encoder = INSTALLED / "encoder"
    with Postgres(_PROGRAMS) as database, tempfile.TemporaryDirectory() as folder:
        settings = {
            "HOST": "127.0.0.1",
            "PORT": port,
            "DATABASE_URL": database.url,
            "MCP_ENABLED": "false",
            "LLM_PROVIDER": "none",
            "RERANKER_PROVIDER": "rrf",
            "EMBEDDINGS_PROVIDER": "onnx",
            "EMBEDDINGS_ONNX_MODEL_PATH": encoder / "onnx" / "model.onnx",
            "EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH": encoder,
            "EMBEDDINGS_ONNX_QUERY_PREFIX": "",
            "EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
        }
        if model_url:
            settings |= {
                "LLM_PROVIDER": "openai",
                "LLM_BASE_URL": model_url,
                "LLM_MODEL": "stand-in",
                "LLM_API_KEY": "none",
                # Otherwise it takes minutes to give up on a model that fails.
                "LLM_MAX_RETRIES": 0,
                "CONSOLIDATION_MAX_ATTEMPTS": 1,
            }
        env = {f"HINDSIGHT_API_{name}": str(value) for name, value in settings.items()}
        env |= {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "ORT_DISABLE_TELEMETRY": "1"}
        env |= {"HOME": folder, "PATH": os.environ["PATH"]}
        command = [INSTALLED / "python" / "bin" / "hindsight-api"]
        with _serving(command, f"http://127.0.0.1:{port}", Path(folder), env=env) as url:
            yield url


class _Embeddings(BaseHTTPRequestHandler):
    """Serves the embeddings of the arm `dense`, padded with zeros to the length of OpenAI's."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        vectors = Dense()._embedded([texts] if isinstance(texts, str) else texts).tolist()
        data = [{"index": index, "embedding": one + [0] * (1536 - len(one))} for index, one in enumerate(vectors)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def tam():
    """Yields the settings of total-agent-memory, an entrant of the Agent Memory Leaderboard. Its key is `AML_KEY`."""
    port = free_port()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Embeddings) as embeddings, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=embeddings.serve_forever, daemon=True).start()
        env = {
            **{"AML_DATA_DIR": f"{folder}/data", "AML_API_KEYS": AML_KEY, "AML_PORT": str(port)},
            **{"MEMORY_EMBED_PROVIDER": "openai", "MEMORY_EMBED_MODEL": "text-embedding-3-small"},
            **{"MEMORY_EMBED_API_BASE": f"http://127.0.0.1:{embeddings.server_port}/v1", "MEMORY_EMBED_API_KEY": "x"},
            **{"TAM_TOOL_TELEMETRY": "false", "HF_HUB_OFFLINE": "1", "HOME": folder, "PATH": os.environ["PATH"]},
        }
        command = [INSTALLED / "tam/bin/tam-aml", "serve", "--host", "127.0.0.1"]
        try:
            with _serving(command, f"http://127.0.0.1:{port}", Path(folder), env=env) as url:
                yield example("aml") | {"base_url": url, "api_key_env": "AML_KEY"}
        finally:
            embeddings.shutdown()


def example(name):
    """The memory of `revbench example NAME`. A command is that of the installed copy."""
    (memory,) = tomllib.loads(fixture(f"{name}.toml").read_text())["memories"].values()
    return memory | ({"command": _COMMANDS[name]} if name in _COMMANDS else {})
