"""The contract suites of forecasters and their components. Each runs the real pipeline."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import PRICE_COLUMNS, Candles
from nahas_core.pipeline.jobs import JobOutput
from nahas_core.pipeline.run import run_job
from nahas_core.pipeline.streaming import StreamingPredictor, forecast_next_bars
from nahas_core.testing.suite import Suite, perturb_after


class ForecasterSuite(Suite):
    def get_component_settings(self) -> Mapping[str, Any]:
        return {"model": {"name": self.name, **self.options}}

    def run_pipeline(
        self, candles: Candles, overrides: Mapping[str, Any] | None = None
    ) -> JobOutput:
        return run_job(self.create_job(candles, overrides), self.registry)

    def test_does_not_peek_at_the_future(self) -> None:
        candles = self.simulate_candles()
        before = self.run_pipeline(candles)
        for origin_count in (1, len(before.test.origins) // 2):
            row = int(np.searchsorted(candles.times, before.test.origins[origin_count - 1]))
            after = self.run_pipeline(perturb_after(candles, row))
            assert np.array_equal(
                after.test.forecast[:origin_count], before.test.forecast[:origin_count]
            ), f"{self.name} is not causal: altering later bars changed earlier forecasts."
            for level, values in before.test.quantiles.items():
                assert np.array_equal(
                    after.test.quantiles[level][:, :origin_count], values[:, :origin_count]
                ), f"{self.name} is not causal: altering later bars changed earlier quantiles."
            assert after.state.to_bytes() == before.state.to_bytes(), (
                f"{self.name} is not causal: altering test bars changed its fitted state."
            )

    def test_same_seed_gives_same_forecasts(self) -> None:
        first, second = (self.run_pipeline(self.simulate_candles()).test.forecast for _ in range(2))
        assert np.array_equal(first, second), f"{self.name} must be deterministic given train.seed."

    def test_restored_state_reproduces_forecasts_on_truncated_data(self) -> None:
        candles = self.simulate_candles()
        output = self.run_pipeline(candles)
        test, state = output.test, Bundle.from_bytes(output.state.to_bytes())
        for index in (0, len(test.origins) - 1):
            row = int(np.searchsorted(candles.times, test.origins[index]))
            job = self.create_job(candles[: row + 1], output.result.config)
            prediction = forecast_next_bars(
                replace(job, state=state, parent=output.result), self.registry
            )
            points = [forecast.forecast for forecast in prediction.forecasts]
            assert np.allclose(points, test.forecast[index], rtol=1e-6, atol=0), (
                f"{self.name} forecasts differently after restore, on data that ends at the origin."
            )

    def test_streaming_reproduces_test_forecasts(self) -> None:
        candles = self.simulate_candles()
        output = self.run_pipeline(candles)
        test, row = output.test, int(np.searchsorted(candles.times, output.test.origins[0]))
        job = self.create_job(candles[:row], output.result.config)
        predictor = StreamingPredictor(
            replace(job, state=output.state, parent=output.result), self.registry
        )
        forecasts = predictor.process_bars(candles[row : row + len(test.origins)])
        pairs = [([forecast.points for forecast in forecasts], test.forecast)]
        for level, values in test.quantiles.items():
            pairs.append(
                (
                    [[step[level] for step in forecast.quantiles] for forecast in forecasts],
                    values[0],
                )
            )
        assert all(np.allclose(live, stored, rtol=1e-6, atol=0) for live, stored in pairs), (
            f"{self.name} forecasts differently bar by bar. Is its `history()` long enough?"
        )

    def test_is_stable_on_constant_prices_and_zero_volume(self) -> None:
        candles = self.simulate_candles()
        columns = {name: values.copy() for name, values in candles.columns.items()}
        for start in (self.bars // 5, self.bars * 7 // 8):
            flat_rows = slice(start, start + self.bars // 15)
            columns["volume"][flat_rows] = 0
            for name in PRICE_COLUMNS:
                columns[name][flat_rows] = columns["close"][start - 1]
        test = self.run_pipeline(Candles(candles.times, columns)).test
        assert np.abs(test.predicted).max() < 1, (
            f"{self.name} predicts returns over 100% near constant prices."
        )

    def test_is_invariant_to_price_scale(self) -> None:
        low_priced, high_priced = (
            self.run_pipeline(self.simulate_candles(price=price)).test for price in (1e-8, 1e5)
        )
        assert (
            np.abs(low_priced.predicted - high_priced.predicted).max()
            < 0.01 * high_priced.realized.std()
        ), f"{self.name} predicts different returns at price levels 1e-8 and 1e5."
        for level in high_priced.quantiles:
            differences = low_priced.to_simple_returns(
                low_priced.quantiles[level]
            ) - high_priced.to_simple_returns(high_priced.quantiles[level])
            assert np.abs(differences).max() < 0.01 * high_priced.realized.std(), (
                f"{self.name} predicts different return quantiles at price levels 1e-8 and 1e5."
            )


class ErrorModelSuite(ForecasterSuite):
    """Tests the error model with ridge as the point forecaster."""

    def get_component_settings(self) -> Mapping[str, Any]:
        return {"distribution": {"method": self.name, **self.options}}

    def test_quantiles_match_cdf_and_have_nominal_coverage(self) -> None:
        test = self.run_pipeline(
            self.simulate_candles(bars=4 * self.bars),
            {"window.horizon": 1, "distribution.recalibrate": False},
        ).test
        pit = test.distribution_scores["model"].pit
        for level, values in test.quantiles.items():
            assert np.array_equal(test.actual < values, pit < float(level)), (
                f"{self.name} has a CDF that is not the inverse of its quantiles."
            )
        coverage = np.mean(np.abs(pit - 0.5) < 0.4)
        assert 0.7 < coverage < 0.9, (
            f"{self.name}'s 80% intervals cover {coverage:.0%} of outcomes."
        )


class TrainerSuite(ForecasterSuite):
    def test_learns_a_planted_signal(self) -> None:
        candles = self.simulate_candles(process="ar1", phi=0.7, bars=2 * self.bars)
        result = self.run_pipeline(candles, {"window.horizon": 1, "data.columns": ["close"]}).result
        assert (result.test.return_r2 or 0) > 0.25, (
            f"{self.name} reached a return R² of {result.test.return_r2} where 0.49 is possible."
        )


class NormalizerSuite(ForecasterSuite):
    """Tests the normalizer with ridge. The core validates its shapes and weights on each call."""

    def get_component_settings(self) -> Mapping[str, Any]:
        return {"normalizer": {"name": self.name, **self.options}}

    def test_works_without_the_target_among_the_inputs(self) -> None:
        test = self.run_pipeline(
            self.simulate_candles(), {"data.include_target_channel": "never"}
        ).test
        assert np.abs(test.predicted).max() < 1, f"{self.name} must scale by `windows.target`."

    def test_works_on_a_series_that_crosses_zero(self) -> None:
        candles = self.simulate_candles()
        differences = np.diff(candles.columns["close"], prepend=candles.columns["close"][0])
        overrides = {"data.changes": "absolute", "data.target": "difference"}
        test = self.run_pipeline(
            Candles(candles.times, {"difference": differences}), overrides
        ).test
        assert np.abs(test.forecast).max() < 10 * np.abs(differences).max(), (
            f"{self.name} diverges on a series that is not a positive price."
        )
