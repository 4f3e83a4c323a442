"""Counts tokens as a server would, and keeps the bill."""

import re
import threading

PRICE = {"input": 1.0, "output": 4.0}


def tokens_in(text):
    return len(re.findall(r"\w{1,6}|[^\w\s]{1,2}", text))


class Meter:
    def __init__(self):
        self.cost = 0.0
        self.dearest = 0.0
        self._lock = threading.Lock()

    def usage(self, sent, written):
        taken_in, given_out = sum(map(tokens_in, sent)), tokens_in(written)
        cost = (taken_in * PRICE["input"] + given_out * PRICE["output"]) / 1e6
        with self._lock:
            self.cost += cost
            self.dearest = max(self.dearest, cost)
        return {"prompt_tokens": taken_in, "completion_tokens": given_out, "total_tokens": taken_in + given_out}

    def reshape(self, request, reply):
        """For a `Scripted` server."""
        sent = [message["content"] for message in request.body["messages"]]
        return reply | {"usage": self.usage(sent, reply["choices"][0]["message"]["content"] or "")}


def estimated_cost(console):
    return float(re.search(r"Estimated cost: ([\d.,]+\d)", console)[1].replace(",", ""))
