"""Forecast distributions: their scores, their baselines, conformal intervals, and their outputs."""

from dataclasses import astuple, replace

import numpy as np
import pandas as pd
import pytest
import scoringrules
from arch import arch_model
from hypothesis import given, strategies as st
from scipy import stats
from support import (
    INLINE_RIDGE_SETTINGS,
    RIDGE_SETTINGS,
    format_set_options,
    get_shared_path,
    run_cli,
    run_cli_json,
    run_pipeline,
    simulate_candles,
    simulate_frame,
)

import nahas_core as nahas
from nahas_core import NahasError, plugin
from nahas_core.contracts.candles import PRICE_COLUMNS, Candles
from nahas_core.contracts.student_t import StudentTDistribution
from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.evaluation.probabilistic.garch import fit_garch
from nahas_core.evaluation.probabilistic.scores import ProbabilisticScores
from nahas_core.evaluation.probabilistic.value_at_risk import backtest_value_at_risk
from nahas_core.testing import ErrorModelSuite

CONFORMAL = {"distribution.method": "conformal"}


class TestConformal(ErrorModelSuite):
    name = "conformal"


@given(st.floats(2.1, 200), st.floats(-60, 60), st.floats(-8, 8), st.booleans())
def test_scores_match_closed_forms(nu, outcome, exponent, is_closed_form):
    scale, y = 10.0**exponent, np.array([[outcome * 10.0**exponent]])
    standard_deviation = np.array([[scale * np.sqrt(nu / (nu - 2))]])
    distribution = StudentTDistribution(np.zeros((1, 1)), standard_deviation, np.array([nu]))
    scores = ProbabilisticScores.from_distribution(
        distribution, y, y[0] ** 2, distribution.compute_crps if is_closed_form else None
    )
    assert scores.crps.item() / scale == pytest.approx(scoringrules.crps_t(outcome, nu), rel=1e-3)
    assert scores.log_score.item() == pytest.approx(-stats.t.logpdf(y.item(), nu, 0, scale))
    assert scores.pit.item() == pytest.approx(stats.t.cdf(outcome, nu))
    value_at_risk = stats.t.ppf([0.01, 0.05], nu)
    shortfall = -stats.t.pdf(value_at_risk, nu) * (nu + value_at_risk**2) / (nu - 1) / [0.01, 0.05]
    assert scores.shortfall[0] / scale == pytest.approx(shortfall, rel=1e-3)


@pytest.mark.parametrize("nu", [6, 1e12])
def test_qlike_compares_forecast_variance_with_realized_variance(nu):
    distribution = StudentTDistribution(np.zeros((1, 1)), np.full((1, 1), 2.0), np.array([nu]))
    scores = ProbabilisticScores.from_distribution(distribution, np.ones((1, 1)), np.array([12.0]))
    assert scores.qlike.item() == pytest.approx(np.log(4) + 12 / 4, rel=1e-3)


def test_qlike_uses_the_realized_variance_column():
    candles = simulate_candles(1000)
    variances = np.linspace(1e-5, 2e-5, 1000)
    test = run_pipeline(
        replace(candles, columns={**candles.columns, "realized_variance": variances}), CONFORMAL
    ).test
    squared_returns = pd.Series(np.diff(np.log(candles.columns["close"])) ** 2)
    rows = np.searchsorted(candles.times, test.origins)
    ewma = squared_returns.ewm(alpha=0.06).mean().to_numpy()[rows - 1]
    assert test.distribution_scores["ewma"].qlike[0] == pytest.approx(
        np.log(ewma) + variances[rows + 1] / ewma
    )


def test_backtests_match_reference_likelihood_ratios():
    pit = np.full((1, 1000), 0.5)
    pit[0, [10, 11, 12, *range(100, 700, 50)]] = 0.002
    backtest = backtest_value_at_risk(0.01, pit, np.full((1, 1000), -3.0), np.full(1000, -4.0))
    kupiec = 2 * (stats.binom.logpmf(15, 1000, 0.015) - stats.binom.logpmf(15, 1000, 0.01))
    independence = stats.chi2_contingency([[971, 13], [13, 2]], False, "log-likelihood").statistic
    assert (backtest.exceedances, backtest.expected_shortfall, backtest.realized_shortfall) == (
        15,
        -3,
        -4,
    )
    assert backtest.kupiec.statistic == pytest.approx(kupiec)
    assert backtest.independence.statistic == pytest.approx(independence)
    assert backtest.christoffersen.p_value == pytest.approx(stats.chi2.sf(kupiec + independence, 2))


def test_backtests_have_nominal_size_and_reject_thin_tails():
    def compute_rejection_rates(pits):
        backtests = [backtest_value_at_risk(0.05, pit[None], pit[None], pit) for pit in pits]
        tests = ("kupiec", "christoffersen", "du_escanciano")
        return [
            np.mean([getattr(backtest, name).p_value < 0.05 for backtest in backtests])
            for name in tests
        ]

    rng = np.random.default_rng(0)
    assert all(
        0.02 < rate < 0.08 for rate in compute_rejection_rates(rng.uniform(size=(600, 2000)))
    )
    assert min(compute_rejection_rates(stats.norm.cdf(1.2 * rng.normal(size=(50, 2000))))) > 0.9


def test_baselines_match_arch_and_pandas():
    candles = simulate_candles(4000, process="garch")
    outcome = run_pipeline(candles, CONFORMAL | {"window.horizon": 4})
    test, returns = outcome.test, 100 * np.diff(np.log(candles.columns["close"]))
    rows = np.searchsorted(candles.times, test.origins)
    end = np.searchsorted(candles.times, parse_timestamp(outcome.result.setup.validation.end))
    fit = arch_model(returns, mean="Zero", dist="t").fit(last_obs=end, disp="off")
    variances = fit.forecast(horizon=4, start=0).variance.to_numpy()[rows - 1]
    nu, actual = fit.params["nu"], returns[rows]
    expected = scoringrules.crps_t(actual, nu, 0, np.sqrt(variances[:, 0] * (nu - 2) / nu))
    assert test.distribution_scores["garch"].crps[0, :, 0] == pytest.approx(
        expected / 100, rel=2e-3
    )
    # Step 4 has its own degrees of freedom, so only the scale is compared.
    step_4_crps = scoringrules.crps_t(
        100 * test.to_log_returns(test.actual)[:, 3], 8, 0, np.sqrt(variances.sum(axis=1) * 6 / 8)
    )
    assert test.distribution_scores["garch"].crps[0, :, 3].mean() == pytest.approx(
        step_4_crps.mean() / 100, rel=0.01
    )
    ewma = np.sqrt(pd.Series(returns**2).ewm(alpha=0.06).mean().to_numpy()[rows - 1])
    expected = scoringrules.crps_normal(actual, 0, ewma)
    assert test.distribution_scores["ewma"].crps[0, :, 0] == pytest.approx(expected / 100, rel=1e-3)


@pytest.mark.parametrize("fraction", [0.3, 0.75, 1])
def test_the_garch_fit_reaches_the_maximum_on_a_long_real_series(fraction):
    """An unconverged baseline would bias the comparison in favor of every model."""
    close = nahas.data_export(get_shared_path("candles/BTCUSDT_1h.csv.gz")).close.to_numpy()
    returns = np.diff(np.log(close[: int(fraction * len(close))]))
    standardized = returns / np.sqrt(np.mean(returns**2))
    recursion, (nu,) = fit_garch(standardized.tobytes(), 1)
    model, parameters = arch_model(standardized, mean="zero", dist="t"), [*astuple(recursion), nu]
    reference_fits = (
        model.fit(starting_values=initial_values, disp="off", show_warning=False)
        for initial_values in (None, parameters)
    )
    assert (
        model.fix(parameters).loglikelihood > max(fit.loglikelihood for fit in reference_fits) - 1
    )


def test_calibration_split_is_embargoed_from_other_splits():
    candles = simulate_candles(2000)
    setup = run_pipeline(candles, CONFORMAL | {"window.horizon": 3}).result.setup
    periods = setup.train, setup.calibration, setup.validation, setup.test
    edges = [
        np.searchsorted(candles.times, parse_timestamp(timestamp))
        for period in periods
        for timestamp in (period.start, period.end)
    ]
    assert all(
        later - earlier > 12 for earlier, later in zip(edges[1::2], edges[2::2], strict=False)
    )
    point_only_setup = run_pipeline(candles, {"window.horizon": 3}).result.setup
    assert (point_only_setup.validation, point_only_setup.test) == (setup.validation, setup.test)


def test_conformal_intervals_adapt_to_a_change_of_shape():
    """Volatility scaling cannot correct this change: the errors become skewed."""
    rng = np.random.default_rng(1)
    returns = np.concatenate([rng.normal(size=4000), 1 - rng.exponential(size=6000)])
    candles = Candles(
        simulate_candles(10_000).times, {"close": 100 * np.exp(np.cumsum(returns) / 500)}
    )
    settings = CONFORMAL | {"split.train": 0.3, "split.validation": 0.1}

    def measure_exceedance_rate(rate):
        scores = run_pipeline(candles, settings | {"distribution.rate": rate}).result.distribution
        return scores.var["0.01"].rate

    assert measure_exceedance_rate(0) > 0.025
    assert measure_exceedance_rate(0.002) == pytest.approx(0.01, abs=0.004)


@pytest.mark.parametrize(
    ("process", "horizon"),
    [({"process": "ar1", "phi": 0.6}, 1), ({"process": "garch", "drift": 0.002}, 12)],
)
def test_skill_in_mean_is_not_counted_as_distribution_skill(process, horizon):
    result = run_pipeline(
        simulate_candles(8000, **process), CONFORMAL | {"window.horizon": horizon}
    ).result
    assert result.distribution.baselines["garch"].crps_gain > 0.1
    assert result.distribution.verdict.label == "no_evidence"
    assert "only through its location or mean scale" in result.distribution.verdict.sentence


class SeasonalVolatilityForecaster:
    """Forecasts high volatility on every fifth bar, and accepts online updates."""

    def __init__(self, options, task):
        self.updates = 0

    def fit(self, train, validation, progress):
        return plugin.Curve()

    def update(self, observed):
        self.updates += 1

    def forecast(self, samples):
        hours = samples.series.times[samples.origins, None] // 3_600_000 + 1
        standard_deviation = np.where(hours % 5, 0.002, 0.01)
        normal = StudentTDistribution(
            np.zeros_like(standard_deviation), standard_deviation, np.array([1e6])
        )
        return plugin.Prediction(samples.last[:, None], distribution=normal)

    def state(self):
        return plugin.Bundle()

    def restore(self, state):
        pass

    def describe(self):
        return {}


class SeasonalVolatilityPlugin:
    @plugin.hookimpl
    def nahas_forecasters(self):
        return [plugin.Component("hourly", SeasonalVolatilityForecaster, gives_distribution=True)]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("peak_volatility", "label"), [(0.01, "skill"), (0.002, "worse")])
def test_forecaster_distribution_has_separate_verdict(peak_volatility, label, online):
    bars = simulate_frame(5000)[["time"]]
    hours = simulate_candles(5000).times // 3_600_000
    shocks = np.random.default_rng(0).normal(size=len(bars))
    bars["close"] = np.exp(np.cumsum(shocks * np.where(hours % 5, 0.002, peak_volatility)))
    settings = INLINE_RIDGE_SETTINGS | {"model.name": "hourly", "train.online": online}
    result = nahas.train(bars, settings, plugins=[SeasonalVolatilityPlugin()])
    assert (result.verdict.label, result.distribution.verdict.label) == ("no_evidence", label)
    assert result.config["distribution"]["method"] == "model"


def test_every_output_includes_quantiles(prices):
    settings = (
        RIDGE_SETTINGS | CONFORMAL | {"distribution.quantiles": "0.9, 0.1", "window.horizon": 2}
    )
    result = run_cli_json("train", prices, *format_set_options(settings))
    for scores in (result["distribution"], *result["distribution"]["baselines"].values()):
        assert scores["crps"] > 0
        assert scores["log_score"] < 0
        assert scores["var"]["0.05"]["kupiec"]
    table = nahas.export("latest")
    assert (table["q0.1"] < table["q0.9"]).all()
    is_covered = table.actual.between(table["q0.1"], table["q0.9"]).mean()
    assert is_covered == pytest.approx(result["distribution"]["coverage"]["0.8"])
    assert nahas.judge(table).setup.model == "forecast"
    truncated_bars = nahas.data_export(prices)[:-2]
    forecasts = nahas.predict(
        result["run"], truncated_bars, {"distribution.quantiles": [0.5, 0.9]}
    ).forecasts
    assert [forecast.quantiles["0.9"] for forecast in forecasts] == pytest.approx(
        list(table["q0.9"][-2:]), rel=1e-12
    )
    assert "GARCH-t" in nahas.export_latex(result["run"])
    assert "90%" in run_cli("predict", result["run"]).stdout
    assert "Value at risk" in run_cli("show", result["run"]).stdout


def test_a_study_selects_on_crps():
    bars = simulate_frame(2500, process="garch")
    settings = INLINE_RIDGE_SETTINGS | {
        "split.folds": 2,
        "study.seeds": [0, 1],
        "study.metric": "crps",
    }
    grid = {"distribution": {}, "study.grid": {"distribution.rate": [0.1, 0.0]}} | CONFORMAL
    study = nahas.study(bars, settings | grid)
    assert [selection.values for selection in study.selected] == [{"distribution.rate": 0}] * 2
    best = study.leaderboard[0]
    # Their point forecasts are the same, so only CRPS distinguishes them.
    assert not study.leaderboard[1].in_confidence_set
    run_crps = [nahas.show(run).distribution.crps for run in best.runs]
    assert best.crps == pytest.approx(np.mean(run_crps))
    assert study.comparisons[0].evaluation.distribution.crps == pytest.approx(best.crps)
    assert list(nahas.export(study.study).crps) == [row.crps for row in study.leaderboard]
    with pytest.raises(NahasError, match="no distribution to score"):
        nahas.study(bars, settings)


def test_empty_config_table_enables_distribution(prices, tmp_path):
    (tmp_path / "a.toml").write_text('[data]\npath = "prices.csv"\n[distribution]\n')
    assert nahas.train("a.toml", INLINE_RIDGE_SETTINGS).distribution
    study = nahas.study("a.toml", INLINE_RIDGE_SETTINGS | {"split.folds": 1, "study.seeds": [0]})
    assert study.leaderboard[0].crps
    assert nahas.train(prices, INLINE_RIDGE_SETTINGS).distribution is None


def test_nearly_constant_price_has_finite_scores():
    candles = simulate_candles(1500)
    steps = np.where(np.arange(1500) % 200 == 0, 1.001, 1)
    flat = replace(candles, columns=dict.fromkeys(PRICE_COLUMNS, np.cumprod(steps)))
    scores = run_pipeline(flat, CONFORMAL).result.distribution
    assert all(0 < summary.crps < 1e-3 for summary in (scores, *scores.baselines.values()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"distribution.method": "conforml"}, "Did you mean conformal"),
        ({"distribution.method": "model"}, "ridge has no distribution of its own"),
        (CONFORMAL | {"distribution.quantiles": [5, 95]}, "distribution.quantiles"),
        (CONFORMAL | {"distribution.rat": 0.1}, "Did you mean distribution.rate"),
        (CONFORMAL | {"distribution.calibration": 0.99}, "lower distribution.calibration"),
    ],
)
def test_invalid_distribution_settings_are_rejected(settings, message):
    with pytest.raises(NahasError, match=message):
        nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS | settings)


def test_distribution_cannot_be_calibrated_on_parent_training_bars():
    bars = simulate_frame(3000)
    parent = nahas.train(bars, INLINE_RIDGE_SETTINGS).run
    with pytest.raises(NahasError, match="was not fitted with this"):
        nahas.predict(parent, bars, INLINE_RIDGE_SETTINGS | {"distribution.quantiles": 0.5})
    with pytest.raises(NahasError, match="has already seen"):
        nahas.train(bars, INLINE_RIDGE_SETTINGS | CONFORMAL, parent=parent)
    child = nahas.finetune(parent, bars, INLINE_RIDGE_SETTINGS | CONFORMAL | {"train.epochs": 0})
    parent_forecast, child_forecast = (
        nahas.predict(run, bars, INLINE_RIDGE_SETTINGS).forecasts[0] for run in (parent, child.run)
    )
    assert child_forecast.forecast == parent_forecast.forecast
    assert child_forecast.quantiles
    assert not parent_forecast.quantiles
    assert child.finetune.recommendation == "promote"
