"""What is set against what, and what counts as a regression."""

import numpy as np

from tests.benchmarks.ranking import false_alarms, share_of_true_ranks_held
from tests.support.sheets import sheet
from trials.core.reports.comparison import compare

RIGHT = [[1, 1]] * 10
WRONG = [[0, 0]] * 10


def compared(first, second, **options):
    return compare({"a": sheet(dict.fromkeys(first, RIGHT)), "b": sheet(dict.fromkeys(second, WRONG))}, **options)


def pairs(found):
    return [(one.first.setting, one.second.setting) for one in found.differences if one.metric == "primary"]


def test_what_both_have_is_set_against_itself():
    settings = [("m", arm, cap) for cap in (1, 2) for arm in "xy"]
    assert pairs(compared(settings, settings)) == list(zip(settings, settings, strict=True))


def test_arms_that_only_one_has_are_set_against_each_other():
    found = compared([("m", "x", 1), ("m", "old", 1)], [("m", "x", 1), ("m", "new", 1)])
    assert [(one.arm, other.arm) for one, other in pairs(found)] == [("x", "x"), ("old", "new")]


def test_an_arm_with_no_counterpart_is_named():
    found = compared([("m", "x", 1), ("m", "y", 1)], [("m", "x", 1)])
    assert [sentence[:12] for sentence in found.left_out] == ["y at 1 words"]


def test_an_arm_that_ignores_the_cap_is_compared_once():
    settings = [("m", "no_memory", cap) for cap in (1, 2)]
    found = compared(settings, settings)
    assert len(pairs(found)) == 1
    assert found.left_out == []


def test_rates_rest_on_the_shared_histories_and_the_rest_are_named():
    found = compare({"all": sheet({("m", "x", 1): RIGHT[:2] + WRONG[:1]}), "some": sheet({("m", "x", 1): RIGHT[:2]})})
    assert found.results["all"].arms[0].rates["primary"].estimate == 1
    assert found.left_out == ['Left out of all, since not all the others scored that history: "f2-0", "f2-1".']


def test_a_fall_from_all_to_nothing_over_ten_families_is_a_regression_among_any_number_of_tests():
    rng = np.random.default_rng(1)
    base, new = ({("m", f"arm{n}", 1): rng.random((10, 8)) < 0.5 for n in range(40)} for _ in range(2))
    fallen = ("m", "fallen", 1)
    found = compare({"base": sheet(base | {fallen: np.ones((10, 8))}), "new": sheet(new | {fallen: np.zeros((10, 8))})})
    assert {one.first.setting.arm for one in found.differences if one.is_regression} == {"fallen"}


def test_a_gain_is_no_regression():
    found = compare({"base": sheet({("m", "x", 1): WRONG}), "new": sheet({("m", "x", 1): RIGHT})})
    assert not any(one.is_regression for one in found.differences)


def test_equal_systems_seldom_raise_an_alarm():
    assert false_alarms(families=10, arms=1, rate=0.5, comparisons=200) <= 0.05


def test_ranges_hold_the_true_rank():
    assert share_of_true_ranks_held(families=10, rates=(0.52, 0.51, 0.5, 0.49), experiments=100)[0] >= 0.95


def test_an_arm_that_was_read_on_no_shared_history_is_named():
    both = sheet({("m", "x", 1): RIGHT[:2], ("m", "y", 1): [[], [], [1, 1]]})
    found = compare({"a": both, "b": sheet({("m", "x", 1): RIGHT[:2]})})
    assert "y in a is left out: it was read on no history that all share." in found.left_out
