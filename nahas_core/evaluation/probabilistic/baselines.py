"""The baselines for a forecast distribution: EWMA, GARCH-t and seasonal HAR."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.distributions import compute_returns
from nahas_core.contracts.mapped_arrays import concatenate_blocks
from nahas_core.contracts.samples import Samples
from nahas_core.contracts.student_t import StudentTDistribution
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.probabilistic.garch import Garch
from nahas_core.evaluation.probabilistic.har import SeasonalHar
from nahas_core.evaluation.probabilistic.scores import ProbabilisticScores, iterate_blocks

# A baseline is fitted on at most this many of the latest bars.
_MAX_FIT_BARS = 100_000


def score_baseline_distributions(
    samples: Samples, fit_rows: slice, test: Forecasts, realized_variances: Floats
) -> dict[str, ProbabilisticScores]:
    """Fit the baselines on `fit_rows` of the series of `samples`, and score them on `test`.

    `realized_variances` is [sample]: the variance proxy of the bar after each origin.
    """
    start_row = max(fit_rows.start, fit_rows.stop - _MAX_FIT_BARS)
    fit_rows = slice(start_row, min(fit_rows.stop, samples.origins[0] + 1))
    garch, har = Garch.fit(samples, fit_rows), SeasonalHar.fit(samples, fit_rows)
    blocks = list(iterate_blocks(*test.actual.shape))

    def get_returns(prices: Floats, block: slice) -> Floats:
        return compute_returns(test.last[block, None], prices[block], test.changes)

    def forecast_block(model: Garch | SeasonalHar, block: slice) -> StudentTDistribution:
        return model.forecast(replace(samples, origins=samples.origins[block]))

    def iterate_scores(
        forecast: Callable[[slice], StudentTDistribution],
    ) -> Iterator[ProbabilisticScores]:
        for block in blocks:
            distribution = forecast(block)
            yield ProbabilisticScores.from_distribution(
                distribution,
                get_returns(test.actual, block),
                realized_variances[block],
                distribution.compute_crps,
            )

    # To avoid counting skill in the mean twice, a centered baseline uses the model's point forecast
    # plus its median error, and is rescaled to the residuals at each step.
    median_errors = np.array(
        [
            np.median(
                compute_returns(test.last, test.actual[:, index], test.changes)
                - compute_returns(test.last, test.forecast[:, index], test.changes)
            )
            for index in range(samples.task.horizon)
        ]
    )

    def center_on_model(model: Garch | SeasonalHar) -> Callable[[slice], StudentTDistribution]:
        residual_sums, outcome_sum = np.zeros(samples.task.horizon), 0.0
        for block in blocks:
            volatilities = forecast_block(model, block).standard_deviation
            outcomes = get_returns(test.actual, block)
            residuals = outcomes - get_returns(test.forecast, block) - median_errors
            residual_sums += np.abs(residuals / volatilities).sum(axis=0)
            outcome_sum += np.abs(outcomes / volatilities)[:, 0].sum()
        factors = np.maximum(residual_sums / (outcome_sum or len(samples)), 1e-6)

        def forecast_centered(block: slice) -> StudentTDistribution:
            distribution = forecast_block(model, block)
            return replace(
                distribution,
                center=get_returns(test.forecast, block) + median_errors,
                standard_deviation=factors * distribution.standard_deviation,
            )

        return forecast_centered

    baselines: dict[str, Callable[[slice], StudentTDistribution]] = {
        "ewma": partial(forecast_block, garch.convert_to_ewma()),
        "garch": partial(forecast_block, garch),
        "har": partial(forecast_block, har),
        "garch_centered": center_on_model(garch),
        "har_centered": center_on_model(har),
    }
    return {
        name: ProbabilisticScores(*concatenate_blocks(iterate_scores(forecast), len(samples)))
        for name, forecast in baselines.items()
    }
