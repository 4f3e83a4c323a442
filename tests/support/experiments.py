"""An experiment with three simulated models of known skill, and pandas's own account of its figures."""

import hashlib
import json
import threading

import pandas as pd

from tests.support.threads import Reader, short_threads

# The share of prompts on which each reasons as the oracle does. On the others it gives no usable answer.
SKILLS = {"weak": 0.2, "fair": 0.6, "perfect": 1.0}
ARMS = ["mine", "keyword_tracker", "needed_only", "no_memory"]
CAPS = [200, 512, 2048]
HISTORIES = 16
# no_memory is asked once for all caps.
TRIALS = len(SKILLS) * HISTORIES * (3 * len(CAPS) + 1)
GATE = {"name": "ceiling", "metric": "primary", "arm": "needed_only", "above": 0.5}
PRICE = {"input": 0.15, "output": 0.6}
SWEEP = {"task": "revision", "arms": ARMS, "word_cap": CAPS, "repeats": 1, "concurrency": 4, "gates": [GATE]}


def simulate_models(scripted, corpus=None):
    """The scripted server then answers as whichever of `SKILLS` it is asked for, and counts tokens by the word."""
    reader = Reader(corpus or short_threads())
    one_at_a_time = threading.Lock()

    def as_that_model(request, reply):
        sent = request.body["messages"]
        luck = hashlib.sha256(sent[-1]["content"].encode()).digest()[0] / 256
        with one_at_a_time:
            text = reader(json.loads(sent[-1]["content"])) if luck < SKILLS[request.body["model"]] else "No idea."
        reply["choices"][0]["message"]["content"] = text
        words = sum(len(message["content"].split()) for message in sent)
        usage = {"prompt_tokens": 2 * words + 1, "completion_tokens": len(text.split())}
        return reply | {"usage": usage | {"total_tokens": sum(usage.values())}}

    scripted.reshape = as_that_model


def model_settings(scripted, model, **more):
    return {"base_url": f"{scripted.url}/v1", "model": model} | more


def trial_calls(scripted):
    """Those to the model, less the warm-ups."""
    return [call for call in scripted.calls_to("worker") if "weather?" not in call.body["messages"][-1]["content"][:80]]


def estimates_by_pandas(trials):
    """By model, arm, cap and metric. A trial that stands for every cap has the cap 0 here."""
    trials = trials.fillna({"word_cap": 0})
    setting = ["model", "arm", "word_cap"]
    metrics = ["primary", "target", "control", "action_only", "support_in_packet", "evidence_share"]
    by_history = trials.groupby([*setting, "family", "history"])[metrics].mean()
    pairs = trials.groupby([*setting, "family", "pair", "repeat"])["action_only"].min()
    by_family = by_history.groupby([*setting, "family"]).mean()
    by_family["pair_correct"] = pairs.groupby([*setting, "family"]).mean()
    return by_family.groupby(setting).mean().stack().dropna().to_dict()


def estimates_in(summary):
    return summary.fillna({"word_cap": 0}).set_index(["model", "arm", "word_cap", "metric"])["estimate"].to_dict()


def read_tables(folder):
    return pd.read_csv(folder / "trials.csv"), pd.read_csv(folder / "summary.csv")
