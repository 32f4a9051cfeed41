"""ARIMA: fitted by statsmodels, and applied to every origin as one linear filter."""

import warnings
from collections.abc import Mapping
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_toeplitz

from nahas_core.plugin import (
    Bundle,
    Curve,
    Floats,
    NahasError,
    Prediction,
    Progress,
    Samples,
    Task,
    apply_returns,
)
from nahas_statsmodels import FILTER_LENGTH, ArimaOptions
from nahas_statsmodels.rows import get_fit_rows

_AUTOMATIC_ORDERS = (0, 1, 2)
_BLOCK_SIZE = 1024


class ArimaForecaster:
    def __init__(self, options: ArimaOptions, task: Task) -> None:
        self._options, self._task = options, task
        self._state = Bundle()

    def _transform_target(self, target: Floats) -> Floats:
        return np.log(target) if self._task.changes == "relative" else target

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        from statsmodels.tools.sm_exceptions import ModelWarning
        from statsmodels.tsa.arima.model import ARIMA
        from statsmodels.tsa.arima_process import arma_acovf

        options = self._options
        rows = get_fit_rows(train, has_parent=bool(self._state.arrays))
        values = np.diff(self._transform_target(train.series.target[rows]), options.d)
        # Standardized, because the optimizer's tolerances are absolute.
        center, scale = values.mean(), values.std() or 1.0
        p_values, q_values = (
            _AUTOMATIC_ORDERS if order is None else [order] for order in (options.p, options.q)
        )
        orders, best_result = list(product(p_values, q_values)), None
        for index, (p, q) in enumerate(orders):
            model = ARIMA((values - center) / scale, order=(p, 0, q), trend="c")
            # A redundant order can fail to converge; it then loses on AIC.
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore", ModelWarning)
                try:
                    result = model.fit(cov_type="none", low_memory=True)
                except np.linalg.LinAlgError:
                    continue
            if result.aic < (best_result.aic if best_result else np.inf):
                best_result = result
            progress("Fitting orders", index + 1, len(orders))
        if best_result is None:
            raise NahasError("The ARIMA fit failed numerically. Lower model.p or model.q.")

        # The best linear predictor from FILTER_LENGTH observations, which equals the forecast of
        # a Kalman filter over them.
        ar, ma = best_result.polynomial_ar, best_result.polynomial_ma
        covariances = arma_acovf(ar, ma, FILTER_LENGTH + self._task.horizon)
        cross_covariances = sliding_window_view(covariances[1:], FILTER_LENGTH).T
        weights = solve_toeplitz(covariances[:FILTER_LENGTH], cross_covariances)
        self._state = Bundle(
            {"weights": np.ascontiguousarray(weights[::-1]), "ar": -ar[1:], "ma": ma[1:]},
            {"mean": float(center + scale * best_result.params[0])},
        )
        return Curve()

    def forecast(self, samples: Samples) -> Prediction:
        mean, d = self._state.info["mean"], self._options.d
        start_row = max(0, int(samples.origins[0]) - FILTER_LENGTH)
        levels = self._transform_target(samples.series.target[start_row:])
        origins = samples.origins - start_row
        deviations = np.diff(levels[: origins[-1] + 1], d) - mean
        # Observations before the first row are at the mean.
        windows = sliding_window_view(np.pad(deviations, (FILTER_LENGTH - 1 + d, 0)), FILTER_LENGTH)
        blocks = np.split(origins, range(_BLOCK_SIZE, len(origins), _BLOCK_SIZE))
        values = mean + np.vstack(
            [windows[block] @ self._state.arrays["weights"] for block in blocks]
        )
        returns = values.cumsum(axis=1) if d else values - levels[origins, None]
        return Prediction(apply_returns(samples.last[:, None], returns, self._task.changes))

    def state(self) -> Bundle:
        return self._state

    def restore(self, state: Bundle) -> None:
        self._state = state

    def describe(self) -> Mapping[str, str]:
        ar, ma = self._state.arrays["ar"], self._state.arrays["ma"]
        return {"ARIMA order": f"({len(ar)}, {self._options.d}, {len(ma)})"} | {
            f"{name} coefficients": ", ".join(f"{value:.3f}" for value in values)
            for name, values in (("AR", ar), ("MA", ma))
            if len(values)
        }
