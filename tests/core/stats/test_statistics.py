import json
import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import DescrStatsW

from tests.support.samples import DATA
from trials.core.formats.table_files import as_csv, as_latex
from trials.core.formats.tables import Percent, Points, Table
from trials.core.stats import estimates, power
from trials.core.stats.values import Gate, Observation


def observations(seed, rate, families=12):
    """Unbalanced on purpose, so that the order of averaging matters."""
    rng = random.Random(seed)
    return [
        Observation(f"f{family}", f"h{family}-{history}", f"r{rng.randrange(5)}", float(rng.random() < rate + shift))
        for family in range(families)
        for shift in [rng.uniform(-0.3, 0.3)]
        for history in range(rng.randint(2, 8))
        for _ in range(rng.randint(1, 3))
    ]


def family_means(observed):
    return pd.DataFrame(observed).groupby(["cluster", "sample"]).value.mean().groupby("cluster").mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_contrast_matches_statsmodels(seed):
    one = observations(seed, 0.6)
    other = observations(seed + 10, 0.4, families=11)
    figure = estimates.contrast(one, other, people=True)
    differences = (family_means(one) - family_means(other)).dropna()
    fit = sm.OLS(differences.to_numpy(), np.ones(11)).fit()
    assert [figure.estimate, *figure.interval, figure.p] == pytest.approx(
        [*fit.params, *fit.conf_int()[0], *fit.pvalues]
    )
    own = [pd.DataFrame(side).groupby("reader").value.mean() for side in (one, other)]
    assert figure.clusters == 11
    assert figure.reader_interval == pytest.approx(DescrStatsW(own[0] - own[1]).tconfint_mean())


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_is_clopper_pearson_on_the_effective_size(seed):
    observed = observations(seed, 0.5)
    means = DescrStatsW(family_means(observed))
    histories = len({one.sample for one in observed})
    size = (
        means.mean
        * (1 - means.mean)
        / means.std_mean**2
        * (stats.t.ppf(0.975, histories - 1) / stats.t.ppf(0.975, 11)) ** 2
    )
    size = min(size, histories)
    assert estimates.rate(observed).interval == pytest.approx(
        proportion_confint(means.mean * size, size, method="beta")
    )


def test_a_rate_has_an_interval_at_both_ends_and_a_contrast_has_none_without_variation():
    assert estimates.rate_interval([0] * 60, 480).interval == pytest.approx((0, 1 - 0.025 ** (1 / 480)))
    assert estimates.rate_interval([1] * 60, 480).interval == pytest.approx((0.025 ** (1 / 480), 1))
    assert [
        found.interval for found in (estimates.difference_interval([0.1 + 0.2, 0.3]), estimates.rate_interval([0.5], 8))
    ] == [None] * 2


def test_holm_matches_statsmodels():
    p_values = [0.04, 0.001, 0.03, 0.5, 0.012]
    assert estimates.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert estimates.holm([None, 0.02]) == [None, 0.04]


@pytest.mark.parametrize(
    ("side", "interval", "readers", "verdict"),
    [
        ("above", (0.06, 0.2), None, "MET"),
        ("above", (0.05, 0.2), None, "INCONCLUSIVE"),
        ("above", (0.06, 0.2), (0.0, 0.3), "INCONCLUSIVE"),
        ("above", (-0.1, 0.04), (-0.3, 0.3), "NOT_MET"),
        ("above", None, (0.1, 0.2), "INCONCLUSIVE"),
        ("below", (0.0, 0.04), (0.0, 0.045), "MET"),
        ("below", (0.06, 0.2), None, "NOT_MET"),
    ],
)
def test_verdicts(side, interval, readers, verdict):
    gate = Gate("g", "primary", "a", "b", **{side: 0.05})
    assert estimates.verdict(gate, SimpleNamespace(interval=interval, reader_interval=readers)) == verdict


def test_the_sample_size_matches_the_published_example():
    example = json.loads((DATA / "statistics.json").read_text())["sample_size"]
    assert power.sample_size(example["variance"], example["difference"]) == example["n"]


def test_power():
    gate = Gate("g", "primary", "a", "b", above=0.05)
    size = power.Size(60, 8, True, 1, 1)
    found = power.power_of(gate, size, 0.1)
    assert round(found.chance, 2) == 0.52
    assert round(power.power_of(gate, size, 0.05).chance, 3) == 0.025
    assert power.power_of(gate, size, found.detectable).chance == pytest.approx(0.8, abs=1e-4)
    assert power.power_of(gate, size._replace(readers=3), 0.1).chance < found.chance
    assert power.power_of(gate, size, 1).chance == 1
    assert power.power_of(gate, size._replace(families=1), 1).chance == 0
    # Even with no error at all, 16 histories cannot bound a rate below 5%.
    bound = Gate("g", "false_revision", "a", below=0.05)
    assert power.power_of(bound, size._replace(families=4), 0.1)[1:3] == (0, None)
    assert 0 < power.power_of(bound, size, 0.1).detectable < 0.025


def test_a_tables_text_stays_text_and_its_numbers_stay_numbers():
    table = Table("T", ["Name", "Gain", "Rate"], [["=50% \\input{x}_a", Points(-0.05), Percent(0.25)]])
    assert b'"\'=50% \\input{x}_a","-5.0","25.0","S"' in b"".join(as_csv(table, "S", []))
    assert rb"=50\% \textbackslash{}input\{x\}\_a & $-$5.0 & 25.0\% \\" in b"".join(as_latex(table, "S", ["a\nb"]))


def test_few_readers_weaken_a_gate_on_one_arm():
    gate = Gate("g", "primary", "a", above=0.5)
    chances = [power.power_of(gate, power.Size(60, 8, True, 1, readers), 0.1).chance for readers in (1, 12, 4, 2)]
    assert chances == sorted(chances, reverse=True)
    assert chances[0] > 0.9
    assert chances[-1] < 0.25
