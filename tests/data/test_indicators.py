import numpy as np
import pandas as pd
from support import REGISTRY, simulate_candles

from nahas_core.config.indicators import IndicatorCall


def test_indicators_match_their_textbook_definitions():
    candles = simulate_candles()
    bars = pd.DataFrame(candles.columns)
    close, highest_high, lowest_low = (
        bars.close,
        bars.high.rolling(14).max(),
        bars.low.rolling(14).min(),
    )

    def smooth_wilder(values):
        return values.ewm(alpha=1 / 14, adjust=False).mean()

    def compute_ema(span):
        return close.ewm(span=span, adjust=False).mean()

    true_range = np.maximum(bars.high, close.shift()) - np.minimum(bars.low, close.shift())
    up, down = bars.high.diff(), -bars.low.diff()
    plus = smooth_wilder(up.where((up > down) & (up > 0), 0))
    minus = smooth_wilder(down.where((down > up) & (down > 0), 0))
    expected = {
        "sma(20)": close.rolling(20).mean(),
        "ema(20)": compute_ema(20),
        "envelopes(20, 2.5).lower": 0.975 * close.rolling(20).mean(),
        "rsi(14)": 100
        * smooth_wilder(close.diff().clip(lower=0))
        / smooth_wilder(close.diff().abs()),
        "macd(12, 26, 9).line": compute_ema(12) - compute_ema(26),
        "bollinger(20, 2.0).upper": close.rolling(20).mean() + 2 * close.rolling(20).std(ddof=0),
        "atr(14)": smooth_wilder(true_range),
        "adx(14)": smooth_wilder(100 * (plus - minus).abs() / (plus + minus)),
        "stochastic(14, 3, 3).k": (100 * (close - lowest_low) / (highest_high - lowest_low))
        .rolling(3)
        .mean(),
        "fibonacci(14).61.8": highest_high - 0.618 * (highest_high - lowest_low),
    }
    for name, values in expected.items():
        channels = IndicatorCall.parse(name[: name.index(")") + 1], REGISTRY).compute(
            candles.columns
        )
        np.testing.assert_allclose(channels[name][-100:], values[-100:], rtol=1e-7, err_msg=name)
