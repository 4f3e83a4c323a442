"""What a background and a rewording do to the scores, and what a rewording would cost."""

import os
import sys
from pathlib import Path

import msgspec

from tests.benchmarks.template_parser import Parser
from trials.adapters.memories.dense import Dense
from trials.core import evaluate, load_corpus
from trials.core.formats.chat_logs import load_chat
from trials.core.tasks.revision.checks import canary
from trials.core.tasks.revision.corpus import by_pair
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.generator.threads.background import Chat
from trials.core.tasks.revision.reference import REFERENCES
from trials.core.tasks.revision.rewording.requests import Models
from trials.core.tasks.revision.rewording.work import Rewording


def _given(variable, what):
    if variable not in os.environ:
        sys.exit(f"Set {variable} to the path of {what}, which the project does not ship.")
    return Path(os.environ[variable])


def _scores(name, corpus):
    parsed = evaluate(corpus, "oracle", memories={"parser": Parser()}, word_cap=512, search="once")
    others = evaluate(corpus, "oracle", arms=["bm25", Dense(), "keyword_tracker"], word_cap=2048)
    for found in (parsed, others):
        for arm in found.results.arms:
            right = arm.estimates
            yield f"{name}, {arm.setting.arm}: fully right of {right.trials}", right.successes, None, None
    rate = canary.verdict([canary.sample_of(pair[0]) for pair in by_pair(corpus.histories).values()]).accuracy
    yield f"{name}: the canary, in percent", 100 * rate, None, None


def background():
    chat = Chat(load_chat(_given("CHAT", "a chat")))
    for name, own in (("templates", None), ("with the background", chat)):
        yield from _scores(name, generate_corpus("natural", 20, 2000, "natural text", style="thread", chat=own))


def reworded():
    yield from _scores("before", load_corpus(_given("SOURCE", "a corpus of threads")))
    yield from _scores("after", load_corpus(_given("REWORDED", "that corpus, reworded")))


def rewording_cost():
    models = msgspec.convert({"writer": {"model": "w"}, "checker": {"model": "c"}}, Models)
    for name in REFERENCES:
        calls, tokens = Rewording(load_corpus(name), name, models, (), id).estimate()
        for role, count in calls.items():
            yield f"{name}, {role}: calls", count, None, None
            yield from (
                (f"{name}, {role}: million {key}", used / 1e6, None, None) for key, used in tokens[role].items()
            )
