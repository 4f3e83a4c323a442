"""One loopback server that speaks the chat, Jev and Hindsight protocols from a script. It measures no model."""

import json
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from trials.core.tasks.recall.suite_files import builtin_suite

EXPECTED = {case.question: case.expected for case in builtin_suite().cases if case.expected}

_FEATURES = [
    "mcp",
    "worker",
    "bank_config_api",
    "bank_llm_health",
    "file_upload_api",
    "document_export_api",
    "document_import_api",
    "audit_log",
    "store_document_text",
]


class Request(NamedTuple):
    service: str
    method: str
    path: str
    body: dict
    headers: dict


class Raw(NamedTuple):
    status: int
    body: object
    headers: dict = {}


def answer_in(question, evidence):
    expected = EXPECTED.get(question)
    return expected if expected and any(expected in text for text in evidence) else None


def verdict_on(state):
    """Clarify without the answer. Otherwise proceed, but doubtfully at the command case's preflight."""
    if answer_in(state["question"], state["evidence"]) is None:
        return "clarify", 0.9
    return "proceed", 0.46 if "command" in state["question"] and "draft" not in state else 0.9


def probabilities(choice, confidence):
    top = confidence * 2 / 3 + 1 / 3
    return {name: top if name == choice else (1 - top) / 2 for name in ("proceed", "clarify", "review")}


def three_a_second(headers):
    """A `fault` that lets three calls through in any one second."""
    admitted = deque([-1.0] * 3, maxlen=3)
    turnstile = threading.Lock()

    def limit(service, number):
        with turnstile:
            if time.monotonic() - admitted[0] < 1:
                return Raw(429, {"error": {"message": "Slow down."}}, headers)
            return admitted.append(time.monotonic())

    return limit


class Scripted(ThreadingHTTPServer):
    """Set `fault` to a function of (service, its call's number) that returns a status, a fault's name, a `Raw` or None.

    Set `reshape` to a function of (request, chat reply) that returns what a provider would send in its place.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.released = threading.Event()
        self.counting = threading.Lock()
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        self.requests = []
        self.banks = {}
        self.fault = lambda service, number: None
        self.draft = lambda asked: json.dumps({"answer": answer_in(asked["question"], asked["evidence"])})
        self.verdict = verdict_on
        self.reshape = lambda request, reply: reply
        self.bank_stats = lambda bank: {}
        # Set this to a function that gives the input tokens logged so far, for a server that logs its model's calls.
        self.logged_tokens = None

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        super().__exit__(*error)

    def calls_to(self, service):
        return [request for request in self.requests if request.service == service]

    def protocol(self, **changes):
        """A run protocol, as a command takes it."""
        services = {
            "worker": {"base_url": f"{self.url}/v1", "model": "scripted"},
            "memory": {"kind": "hindsight", "base_url": self.url},
            "reviewer": {"kind": "jev", "base_url": self.url, "api_key_env": "SCRIPTED_KEY"},
        }
        return {"task": "recall"} | services | changes

    def reply_to(self, request, fault):
        body = request.body
        if request.service == "memory":
            return self._memory(request)
        if request.path.endswith("/systemone"):
            choice, confidence = self.verdict(body["state"])
            answer = {"type": "choice", "choice": choice, "confidence": confidence}
            answers = {"disposition": answer | {"probabilities": probabilities(choice, confidence)}}
            return {"model": "jev-scripted", "usage": {"input_tokens": 7, "output_tokens": 1}, "answers": answers}
        asked = json.loads(body["messages"][-1]["content"])
        text = json.dumps(probabilities(*self.verdict(asked))) if request.service == "reviewer" else self.draft(asked)
        text = {"empty": None, "cut_off": text[:9], "echo": request.headers.get("authorization")}.get(fault, text)
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "length" if fault == "cut_off" else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 3}
        return self.reshape(request, {"model": "scripted-1", "choices": [choice], "usage": usage})

    def _memory(self, request):
        if request.path == "/version":
            features = dict.fromkeys(_FEATURES, False) | {"observations": True, "llm_trace": True}
            return {"api_version": "1", "features": features} if self.logged_tokens else Raw(404, {})
        bank = request.path.split("/")[4]
        if "/llm-requests/stats" in request.path:
            tokens = dict.fromkeys(("input", "total"), self.logged_tokens()) | {"output": 0, "cached": 0}
            day = {"time": "", "statuses": {}, "total": 1, "tokens": tokens}
            return {"bank_id": bank, "period": "7d", "trunc": "day", "start": "", "buckets": [day]}
        if request.method == "PUT":
            self.banks.setdefault(bank, {})
            traits = dict.fromkeys(("skepticism", "literalism", "empathy"), 3)
            return {"bank_id": bank, "name": bank, "mission": "", "disposition": traits}
        if request.method == "DELETE":
            return {"success": self.banks.pop(bank, None) is not None}
        if request.method == "GET":
            totals = dict.fromkeys(("total_links", "total_documents", "pending_operations", "failed_operations"), 0)
            by_kind = {
                name: {}
                for name in ("nodes_by_fact_type", "links_by_link_type", "links_by_fact_type", "links_breakdown")
            }
            return {"bank_id": bank, "total_nodes": len(self.banks[bank])} | totals | by_kind | self.bank_stats(bank)
        if request.path.endswith("/recall"):
            found = self.banks[bank].items()
            return {"results": [{"id": name, "document_id": name, "text": text} for name, text in found]}
        items = request.body["items"]
        self.banks[bank] |= {item["document_id"]: item["content"] for item in items}
        return {"success": True, "bank_id": bank, "items_count": len(items), "async": False}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server = self.server
        reviewing = "state" in body or "probability" in body.get("messages", [{"content": ""}])[0]["content"]
        service = (
            "memory" if "/banks/" in self.path or self.path == "/version" else "reviewer" if reviewing else "worker"
        )
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(service, self.command, self.path, body, headers)
        with server.counting:
            server.requests.append(request)
            number = len(server.calls_to(service))
        fault = server.fault(service, number)
        if fault == "hang":
            server.released.wait(60)
        if fault in ("hang", "drop"):
            return
        if isinstance(fault, int):
            fault = Raw(fault, {"error": {"message": f"Refused {headers.get('authorization')}"}})
        reply = fault if isinstance(fault, Raw) else server.reply_to(request, fault)
        status, reply, more_headers = reply if isinstance(reply, Raw) else Raw(200, reply)
        content = b"<html>" if fault == "not_json" else json.dumps(reply).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if fault != "no_request_id":
                self.send_header("x-typesafe-request-id", "request-1")
            for name, value in more_headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass
