"""The scale finds the defects that are planted in a good memory."""

import pytest

from tests.support.defective import Keywords, dropping_long_messages, forgetting, never_updating
from trials.core import evaluate, explain, load_corpus
from trials.core.reports.comparison import compare
from trials.core.tasks.revision.generator.evaluation import generate_corpus


def ranked(corpus, memory):
    return evaluate(corpus, "oracle", memories={"mine": memory})


def regressions(base, new, max_fall=100):
    found = compare({"base": base.table, "new": new.table}, for_regressions=True)
    return [one.metric for one in found.differences if one.is_regression or one.fall > max_fall]


def blamed(memory):
    (arm,) = explain(ranked("threads-s", memory)).as_dict()["arms"]
    return arm["blame"]


@pytest.mark.slow
def test_memories_are_ranked_by_how_little_they_forget():
    result = evaluate("threads-m", "oracle", memories={f"forgets{share}": forgetting(share) for share in (0, 10, 30)})
    ranks = {row["arm"]: (row["best_rank"], row["worst_rank"]) for row in result.summary if row["metric"] == "primary"}
    assert ranks == {"forgets0": (1, 1), "forgets10": (2, 2), "forgets30": (3, 3)}


def test_forgetting_three_messages_in_ten_is_a_regression():
    assert "primary" in regressions(ranked("threads-s", forgetting(0)), ranked("threads-s", forgetting(30)))


def test_a_memory_that_keeps_no_update_is_blamed_for_outdated_values():
    assert blamed(never_updating(load_corpus("threads-s"))) == "outdated"


def test_a_memory_that_drops_long_messages_is_blamed_for_the_policy():
    assert blamed(dropping_long_messages()) == "policy"


@pytest.mark.slow
def test_breaking_ties_another_way_seldom_raises_an_alarm():
    alarms = differing = 0
    for seed in range(20):
        corpus = generate_corpus("ties", 12, 500, seed, style="thread")
        base, new = (ranked(corpus, Keywords(tie_seed=tie_seed)) for tie_seed in (2 * seed, 2 * seed + 1))
        alarms += bool(regressions(base, new, max_fall=8))  # As in the manual's recipe.
        differing += base.summary != new.summary
    assert differing >= 10
    assert alarms <= 1
