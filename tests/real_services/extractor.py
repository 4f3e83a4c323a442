"""A stand-in for the language model behind a real Hindsight server or Mem0, so that they extract and consolidate.

It makes a fact of each sentence and an observation of each fact. It measures no model.
"""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FACT = "Extracted: "
OBSERVATION = "Observed: "
# Long enough that a search straight after adding would miss the observations.
_SECONDS_TO_CONSOLIDATE = 1


class Extractor(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.finds_nothing = False
        self.prompts = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def answer(self, prompt):
        self.prompts.append(prompt)
        if "### New facts" in prompt:
            time.sleep(_SECONDS_TO_CONSOLIDATE)
            return {"facts": [_observation(*found) for found in re.findall(rf"\[(F\d+)\] {FACT}(.*)", prompt)]}
        if text := prompt.partition("## New Messages\nuser: ")[2].partition("\n## Observation Date")[0]:
            return {"memory": [{"text": FACT + sentence} for sentence in self._sentences(text)]}
        if text := prompt.partition("\nContent:\n")[2] or prompt.partition("\nText:\n")[2]:
            return {"facts": list(map(_fact, self._sentences(text)))}
        return {"action": "keep"}

    def _sentences(self, text):
        return [] if self.finds_nothing else re.split(r"(?<=\.)\s+", text.strip())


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
        message = {"role": "assistant", "content": json.dumps(self.server.answer(request["messages"][-1]["content"]))}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        reply = json.dumps({"id": "1", "model": "stand-in", "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass
