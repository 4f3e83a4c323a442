"""Starts the real servers that install.sh installed, on loopback, and stops them again."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from tests.support.servers import Postgres
from tests.support.service import free_port, wait_for

MODEL = "distilgpt2"
INSTALLED = Path(os.environ.get("REAL_SERVERS", "/var/tmp/revbench-real-servers"))
_PROGRAMS = INSTALLED / "programs" / "bin"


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
def llama():
    port = free_port()
    command = [_PROGRAMS / "llama-server", "-m", INSTALLED / "chat.gguf", "--alias", MODEL, "-c", "8192", "-np", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--offline", "--no-ui"]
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
