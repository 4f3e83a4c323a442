"""Figures that are means over samples, with intervals over clusters."""

import random

import numpy as np
import pytest
import statsmodels.api as sm

from trials.core.stats.estimates import contrast, rate
from trials.core.stats.values import Observation

SIZES = (3, 40, 7, 19, 11, 60)


def scores(seed):
    dice = random.Random(seed)
    return [
        Observation(f"c{cluster}", f"c{cluster}-{sample}", "1", dice.random() ** (cluster + 1))
        for cluster, size in enumerate(SIZES)
        for sample in range(size)
    ]


def test_a_rate_is_the_mean_over_samples():
    assert rate(scores(1), pooled=True).estimate == pytest.approx(np.mean([one.value for one in scores(1)]))


def test_a_sample_counts_once_however_often_it_was_asked():
    observed = [Observation("a", "1", reader, 1) for reader in "123"] + [Observation("b", "2", "1", 0)]
    assert rate(observed, pooled=True).estimate == 0.5


def test_a_contrast_has_the_cluster_robust_interval_of_statsmodels():
    differences = [one.value - other.value for one, other in zip(scores(1), scores(2), strict=True)]
    clusters = np.repeat(range(len(SIZES)), SIZES)
    fit = sm.OLS(differences, np.ones(len(differences))).fit(
        cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True
    )
    assert contrast(scores(1), scores(2), pooled=True).interval == pytest.approx(tuple(fit.conf_int()[0]))


def test_clusters_that_differ_widen_a_rates_interval():
    alike = [one._replace(value=index % 2) for index, one in enumerate(scores(1))]
    apart = [one._replace(value=one.cluster in ("c0", "c2", "c5")) for one in scores(1)]
    narrow, wide = (np.ptp(rate(observed, pooled=True).interval) for observed in (alike, apart))
    assert wide > 3 * narrow


def test_no_observation_gives_no_figure():
    assert rate([], pooled=True).estimate is None
