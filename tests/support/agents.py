"""Scripted models that search for themselves. They test the bench, and measure no model."""

import json
import re
import threading
from typing import NamedTuple

from tests.support.threads import Reader

_KINDS = "job project one gig account contract order commission"
_NAMING = f"{_KINDS} call calling called nickname name new means puzzled mistook"
_ALIAS = re.compile(
    rf"[Tt]he ([A-Z]\w+) (?:{_KINDS.replace(' ', '|')})\b"
    r"|(?:nickname:|one we call|calling \w+|new,|by) (?:the )?(\w+ ?\w*)"
)


class Conversation(NamedTuple):
    """What a model has been sent so far."""

    question: str
    # One for each tool call that has been answered.
    results: list
    must_answer: bool

    @property
    def lines(self):
        return [line for result in self.results for line in result.get("evidence", ())]


def tool_call(query, number=0):
    arguments = json.dumps({"query": query})
    return {"id": f"call-{number}", "type": "function", "function": {"name": "search", "arguments": arguments}}


def conversation_in(body):
    messages = body["messages"]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    return Conversation(json.loads(messages[1]["content"])["question"], results, body["tool_choice"] == "none")


def message_for(body, search, answer):
    """`search` gives a conversation's next queries or tool calls, or nothing. `answer` takes a prompt's JSON."""
    if "tools" not in body:
        asked = json.loads(body["messages"][-1]["content"])
        return {"content": "{}" if "weather" in asked["question"] else answer(asked)}
    talk = conversation_in(body)
    if wanted := ["weather"] if "weather?" in talk.question else search(talk):
        numbered = enumerate(wanted, len(talk.results))
        calls = [tool_call(one, number) if isinstance(one, str) else one for number, one in numbered]
        return {"content": None, "tool_calls": calls}
    return {"content": answer({"question": talk.question, "evidence": talk.lines})}


def search_as(scripted, search, answer):
    """Make the scripted server's model do so, and count tokens by the word."""
    one_at_a_time = threading.Lock()

    def reshape(request, reply):
        with one_at_a_time:
            message = {"role": "assistant"} | message_for(request.body, search, answer)
        words = sum(len((one["content"] or "").split()) for one in request.body["messages"])
        choice = {"message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        return reply | {"choices": [choice], "usage": {"prompt_tokens": 2 * words + 1, "completion_tokens": 9}}

    scripted.draft = lambda asked: ""
    scripted.reshape = reshape


def asking(*queries):
    """A search that makes these calls, one in each turn."""
    return lambda talk: [] if talk.must_answer else list(queries[len(talk.results) :][:1])


def following_aliases(talk):
    """Look for the projects' other names, and then go through a checklist with each. It knows only what it is sent."""
    projects = re.findall(r"D_\w+ for (\w+)", talk.question)
    options, premises = (re.findall(rf"{kind}_\w+ \((.+?)\)", talk.question) for kind in "OP")
    if talk.must_answer or len(talk.results) > 1 + len(projects):
        return []
    if not talk.results:
        return [f"policy {' '.join(options)}", *(f"{project} " * 3 + _NAMING for project in projects)]
    checklist = (f"{project}: {topic}" for topic in (" ".join(options), *premises) for project in projects)
    return [*_aliases_in(talk, projects), *checklist]


def by_name(talk):
    """Ask for the policy, each project and each other name met, in so few words that exact matching finds them."""
    projects = re.findall(r"D_\w+ for (\w+)", talk.question)
    if talk.must_answer or len(talk.results) > 1 + len(projects):
        return []
    return _aliases_in(talk, projects) if talk.results else ["policy", *projects]


def _aliases_in(talk, projects):
    naming = [line.partition(": ")[2] for line in talk.lines if any(name in line for name in projects)]
    found = (name for text in naming for names in _ALIAS.findall(text) for name in names)
    return list(dict.fromkeys(name for name in found if name and name not in projects))


def reader_of(corpus):
    """Answers as the oracle would from the lines that it was shown, whatever a memory put in front of them."""
    reader = Reader(corpus)

    def answer(asked):
        lines = [line[found.start() :] for line in asked["evidence"] if (found := re.search(r"\[\w+\] ", line))]
        return reader(asked | {"evidence": lines})

    return answer
