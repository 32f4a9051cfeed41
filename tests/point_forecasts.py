"""Builds `Forecasts` from a series of closes, with no pipeline."""

import numpy as np

from nahas_core.evaluation.forecasts import Forecasts


def build_forecasts(close, predict_returns, horizon=1):
    """Build forecasts of `close`; `predict_returns` maps last returns to predicted returns."""
    origins = np.arange(1, len(close) - horizon)
    steps = np.arange(1, horizon + 1)
    returns = close[1:] / close[:-1] - 1
    mean = (np.cumsum(returns) / np.arange(1, len(close)))[origins - 1]
    last, rows = close[origins, None], origins[:, None] + steps
    forecast = last * (1 + predict_returns(returns[origins - 1, None]) * np.ones(horizon))
    drift = last * (1 + np.outer(mean, steps))
    return Forecasts(
        origins, rows, last[:, 0], close[rows], forecast[None], "relative", {"drift": drift}
    )
