"""The contract suites of data sources, exchanges, indicators and baselines."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np

from nahas_core.config.indicators import IndicatorCall
from nahas_core.config.settings import DataSettings
from nahas_core.contracts.arrays import Floats, validate_array
from nahas_core.contracts.candles import OHLCV, Candles
from nahas_core.contracts.feeds import Feed
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.intervals import get_close_time, infer_interval
from nahas_core.data.sources import load_candles
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.store.sources import open_feed
from nahas_core.testing.suite import Suite, perturb_after


class SourceSuite(Suite):
    """Time order and column shapes are validated by `Candles` itself."""

    def load_candles(self, end: str | None = None) -> Candles:
        return load_candles(DataSettings(source=self.name, end=end, **self.options), self.registry)

    def test_times_are_milliseconds(self) -> None:
        year = 1970 + self.load_candles().times[-1] / 3.156e10
        assert 1971 < year < 2200, f"{self.name} must return times in milliseconds since 1970."

    def test_loading_is_deterministic(self) -> None:
        assert self.load_candles().sha256 == self.load_candles().sha256, (
            f"{self.name} is not deterministic."
        )

    def test_earlier_end_returns_a_prefix(self) -> None:
        complete = self.load_candles()
        first_half = complete[: len(complete) // 2 + 1]
        assert (
            self.load_candles(format_timestamp(first_half.times[-1])).sha256 == first_half.sha256
        ), f"{self.name} returns different values for the same bars with an earlier data.end."


class ExchangeSuite(Suite):
    """`options` must select a test server with several pages and an unclosed last candle."""

    def open_feed(self) -> closing[Feed]:
        feed = open_feed(DataSettings(source=self.name, **self.options), self.registry)
        assert feed is not None, f"{self.name} must be registered as an Exchange."
        return closing(feed)

    def download_rows(self, start: int = 0, end: int | None = None) -> Floats:
        """Return a [bar, 6] array: the open time, open, high, low, close and volume."""
        with self.open_feed() as feed:
            pages = list(feed.pages(start, end))
        assert all(map(len, pages)), f"{self.name} must not return an empty page."
        assert all(page.columns.keys() >= set(OHLCV) for page in pages), (
            f"{self.name} must return the columns {', '.join(OHLCV)}."
        )
        page_rows = [
            np.column_stack([page.times, *(page.columns[name] for name in OHLCV)]) for page in pages
        ]
        return np.vstack([np.empty((0, 6)), *page_rows])

    def test_pages_ascend_at_the_declared_interval(self) -> None:
        times = self.download_rows()[:, 0].astype(np.int64)
        assert (np.diff(times) > 0).all(), f"The pages of {self.name} overlap or are out of order."
        with self.open_feed() as feed:
            assert infer_interval(times) == feed.interval, (
                f"{self.name} must return times in milliseconds, and spell its interval like 1h."
            )

    def test_both_bounds_are_inclusive(self) -> None:
        complete = self.download_rows()
        start, end = int(complete[1, 0]), int(complete[-2, 0])
        for bounds, expected in {
            (start, end): complete[1:-1],
            (start + 1, end - 1): complete[2:-2],
            (start, start): complete[1:2],
            (start + 1, start + 2): complete[:0],
        }.items():
            assert np.array_equal(self.download_rows(*bounds), expected), (
                f"{self.name} must return exactly the candles that open within {bounds}."
            )

    def test_unclosed_candle_is_excluded(self) -> None:
        times = self.download_rows()[:, 0].astype(np.int64)
        with self.open_feed() as feed:
            close_time = get_close_time(int(times[-1]), feed.interval)
            assert close_time <= feed.now(), f"{self.name} returned an unclosed candle."


class IndicatorSuite(Suite):
    def compute_outputs(self, candles: Candles) -> Mapping[str, Floats]:
        component = self.registry.get("indicator", self.name)
        volume, close = candles.columns["volume"], candles.columns["close"]
        columns = {
            **candles.columns,
            "time": candles.times.astype(float),
            "quote_volume": volume * close,
            "trades": np.ceil(volume),
            "taker_buy_volume": volume * np.where(close > candles.columns["open"], 0.6, 0.4),
        }
        return IndicatorCall(component, component.options(**self.options)).compute(columns)

    def test_outputs_are_finite_after_warm_up(self) -> None:
        outputs = self.compute_outputs(self.simulate_candles())
        assert outputs, f"{self.name} has no output."
        for name, output in outputs.items():
            assert np.isfinite(output[-1]), f"{name} is not finite after {self.bars} bars."

    def test_does_not_peek_at_the_future(self) -> None:
        candles = self.simulate_candles()
        for row in (self.bars // 3, self.bars - 2):
            for modified in (perturb_after(candles, row), candles[: row + 1]):
                after = self.compute_outputs(modified)
                for name, output in self.compute_outputs(candles).items():
                    assert np.array_equal(output[: row + 1], after[name][: row + 1], True), (
                        f"{name} is not causal: later bars changed earlier values."
                    )

    def test_declared_history_is_sufficient(self) -> None:
        history = self.registry.get("indicator", self.name).options(**self.options).history()
        if history is None:  # `live` then keeps every bar
            return
        candles = self.simulate_candles(bars=self.bars + 2 * history)
        recent = self.compute_outputs(candles[-history - 1 :])
        for name, output in self.compute_outputs(candles).items():
            assert abs(recent[name][-1] - output[-1]) <= 1e-7 * np.nanstd(output), (
                f"{name} differs when given only {history} earlier bars. Raise its `history()`."
            )

    def test_is_invariant_to_price_scale(self) -> None:
        low_priced, high_priced = (
            self.compute_outputs(self.simulate_candles(price=price)) for price in (1e-8, 1e5)
        )
        for name, output in high_priced.items():
            standardized = [
                (values - np.nanmean(values)) / (np.nanstd(values) or 1)
                for values in (output, low_priced[name])
            ]
            assert np.allclose(standardized[0], standardized[1], atol=1e-4, equal_nan=True), (
                f"{name} gives different outputs at price levels 1e-8 and 1e5."
            )


class BaselineSuite(Suite):
    def compute_forecasts(self, candles: Candles) -> tuple[Floats, int]:
        """Return the baseline's forecasts of the test split, and the row of the first origin."""
        _, dataset, splits = prepare_job(self.create_job(candles), self.registry)
        component = self.registry.get("baseline", self.name)
        values = component.load()(component.options(), dataset.get_forecast_samples(splits.test))
        shape = len(splits.test), dataset.task.horizon
        return validate_array(values, shape, self.name), splits.test[0]

    def test_does_not_peek_at_the_future(self) -> None:
        before, first_origin = self.compute_forecasts(self.simulate_candles())
        after, _ = self.compute_forecasts(perturb_after(self.simulate_candles(), first_origin + 9))
        assert np.array_equal(before[:10], after[:10]), (
            f"{self.name} is not causal: altering later bars changed earlier forecasts."
        )
