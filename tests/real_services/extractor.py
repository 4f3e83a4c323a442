"""A stand-in for the language model behind a real Hindsight server or Mem0, so that they extract and consolidate.

It makes a fact of each sentence and an observation of each fact, and embeds a text by its words. It measures no model.
"""

import json
import re
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.tokens import Meter

DIMENSIONS = 64
FACT = "Extracted: "
OBSERVATION = "Observed: "
# Long enough that a search straight after adding would miss the observations.
_SECONDS_TO_CONSOLIDATE = 1


class Extractor(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.finds_nothing = False
        self.prompts = []
        self.requests = []
        self.meter = Meter()
        # From a request's body to a status, "length", "garbage" or None.
        self.fault = lambda request: None

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def answer(self, prompt):
        self.prompts.append(prompt)
        if "### New facts" in prompt:
            time.sleep(_SECONDS_TO_CONSOLIDATE)
            return {"facts": [_observation(*found) for found in re.findall(rf"\[(F\d+)\] {FACT}(.*)", prompt)]}
        if text := prompt.partition("## New Messages\n")[2].partition("\n## Observation Date")[0]:
            sentences = self._sentences(re.sub("(?m)^(user|assistant): ", "", text))
            return {"memory": [{"text": FACT + sentence} for sentence in sentences]}
        if text := prompt.partition("\nContent:\n")[2] or prompt.partition("\nText:\n")[2]:
            return {"facts": list(map(_fact, self._sentences(text)))}
        return {"action": "keep"}

    def _sentences(self, text):
        """Each keeps the id of its message, as the model is asked to."""
        lines = [] if self.finds_nothing else re.findall(r"(?m)^(\[\w+\] )?(.+)", text.strip())
        return [record + sentence for record, line in lines for sentence in re.split(r"(?<=\.)\s+", line)]

    def reply_to(self, request, fault):
        if "input" in request:
            data = [{"index": index, "embedding": _vector(text)} for index, text in enumerate(request["input"])]
            return {"data": data, "usage": self.meter.usage(request["input"], "")}
        sent = [message["content"] for message in request["messages"]]
        text = json.dumps(self.answer(sent[-1]))
        text = {"length": text[:20], "garbage": "Here are the facts."}.get(fault, text)
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "length" if fault == "length" else "stop"}
        return {"id": "1", "model": "stand-in", "choices": [choice], "usage": self.meter.usage(sent, text)}


def _vector(text):
    counts = Counter(zlib.crc32(word.encode()) % DIMENSIONS for word in re.findall(r"\w+", text.lower()))
    return [0.01 + counts[index] for index in range(DIMENSIONS)]


def _fact(sentence):
    return {"what": FACT + sentence, "fact_type": "world"} | dict.fromkeys(("when", "where", "who", "why"), "N/A")


def _observation(fact_id, text):
    return {
        "fact_id": fact_id,
        "about": text,
        "kind": "durable",
        "existing": [],
        "adds": "yes",
        "new": [OBSERVATION + text],
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        fault = self.server.fault(request)
        is_refused = isinstance(fault, int)
        reply = json.dumps({"error": "No."} if is_refused else self.server.reply_to(request, fault)).encode()
        self.send_response(fault if is_refused else 200)
        self.send_header("Retry-After", "0.01")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass
