import numpy as np
import pandas as pd
import pytest
from support import REGISTRY, RIDGE_SETTINGS, fit_forecaster, simulate_frame

import nahas_core as nahas
from nahas_core.config.indicators import IndicatorCall
from nahas_core.plugin import Component, hookimpl


def train_with_indicator(transform):
    class Plugin:
        @hookimpl
        def nahas_indicators(self):
            return [
                Component("mine", lambda _, columns: {"": transform(pd.Series(columns["close"]))})
            ]

    settings = {**RIDGE_SETTINGS, "data.indicators": "mine"}
    return nahas.train(simulate_frame(1500, seed=4), settings, plugins=[Plugin()])


@pytest.mark.parametrize(
    "transform",
    [
        lambda close: close.rolling(5, center=True, min_periods=1).mean(),
        lambda close: close.pct_change().shift(-1).fillna(0),
        lambda close: close / close.mean(),
        lambda close: 1.0 * ((close > close.shift(1)) & (close > close.shift(-1))),
    ],
)
def test_indicator_that_reads_later_bars_is_refused(transform):
    with pytest.raises(nahas.NahasError, match=r"indicator mine\(\) reads later bars"):
        train_with_indicator(transform)


def test_causal_indicator_is_accepted():
    result = train_with_indicator(lambda close: close.ewm(span=9).std() / close.rolling(40).std())
    assert "mine()" in result.setup.channels


def test_order_flow_volatility_and_calendar_indicators_match_pandas():
    bars = simulate_frame(200)
    bars["taker_buy_volume"] = bars.volume * np.random.default_rng(0).random(200)
    columns = {name: values.to_numpy() for name, values in bars.items()}
    columns["time"] = bars.time.astype("int64").to_numpy(float)
    sums = bars[["taker_buy_volume", "volume"]].rolling(5).sum()
    for call, expected in {
        "taker_imbalance(5)": 2 * sums.taker_buy_volume / sums.volume - 1,
        "realized_volatility(5)": (np.log(bars.close).diff() ** 2).rolling(5).mean() ** 0.5,
        "time_of_day": np.sin(2 * np.pi * bars.time.dt.hour / 24),
        "day_of_week": np.sin(2 * np.pi * bars.time.dt.day_of_week / 7),
    }.items():
        actual = next(iter(IndicatorCall.parse(call, REGISTRY).compute(columns).values()))
        np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_local_normalizer_preserves_calendar_indicators():
    forecaster, train, _ = fit_forecaster({"data.indicators": "day_of_week"})
    windows = train.windows()
    inputs = forecaster.normalizer.transform(windows).inputs
    np.testing.assert_array_equal(inputs[:, 0, :, -2:], windows.inputs[..., -2:])


def test_predict_needs_enough_rows_for_a_recursive_indicator_to_converge():
    frame, overrides = simulate_frame(process="ar1", phi=0.3), {"study.engine": "inline"}
    run = nahas.train(frame, {**RIDGE_SETTINGS, **overrides, "data.indicators": "rsi(14)"}).run
    with pytest.raises(nahas.NahasError, match="has 40, and the model needs at least 117"):
        nahas.predict(run, frame[-40:], overrides)
    expected, actual = (nahas.predict(run, rows, overrides) for rows in (frame, frame[-117:]))
    changes = [result.forecasts[0].forecast - result.last for result in (expected, actual)]
    assert changes[1] == pytest.approx(changes[0], rel=0.01)
