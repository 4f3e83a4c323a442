"""Paired tests, Holm's correction over them, and ranges of rank."""

import pytest
from scipy import stats

from trials.core.stats.estimates import corrected_tests, rank_ranges
from trials.core.stats.values import Observation


def arm(*family_means):
    return [Observation(str(family), str(family), "m", mean) for family, mean in enumerate(family_means)]


def test_the_p_value_is_that_of_a_paired_t_test():
    one = (0.9, 0.5, 0.7, 0.8)
    other = (0.4, 0.5, 0.3, 0.6)
    (test,) = corrected_tests([(arm(*one), arm(*other))])
    assert test.p_holm == pytest.approx(stats.ttest_rel(one, other).pvalue)


@pytest.mark.parametrize("families", [2, 5, 6, 10])
def test_the_same_difference_in_every_family_gets_the_exact_sign_test(families):
    (test,) = corrected_tests([(arm(*[1] * families), arm(*[0.5] * families))])
    assert test.p_holm == pytest.approx(stats.binomtest(families, families).pvalue)


def test_a_tie_is_no_test_and_costs_the_others_nothing():
    tie, clear = corrected_tests([(arm(*[1] * 6), arm(*[1] * 6)), (arm(*[1] * 6), arm(*[0] * 6))])
    assert tie.p_holm is None
    assert clear.p_holm == 2 / 64


def test_two_tests_are_corrected_together():
    tests = corrected_tests([(arm(*[1] * 6), arm(*[0] * 6))] * 2)
    assert [test.direction for test in tests] == [0, 0]


def test_arms_that_cannot_be_told_apart_share_a_range():
    arms = {"low": arm(*[0] * 10), "a": arm(*[0.5, 0.6] * 5), "b": arm(*[0.6, 0.5] * 5), "top": arm(*[1] * 10)}
    assert rank_ranges(arms) == {"top": (1, 1), "a": (2, 3), "b": (2, 3), "low": (4, 4)}


def test_one_family_leaves_every_rank_open():
    assert rank_ranges({"a": arm(1), "b": arm(0)}) == {"a": (1, 2), "b": (1, 2)}
