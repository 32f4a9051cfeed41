"""The result of `backtest`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nahas_core.application import (
    UNDEFINED,
    Record,
    Statistic,
    TextTable,
    format_fixed,
    format_percent,
)
from nahas_core.plugin import parse_timestamp

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Performance(Record):
    """The performance of one strategy on the test bars. Sharpe ratios are annualized."""

    total_return: Statistic
    max_drawdown: Statistic
    """The largest loss from a peak of equity, as a positive fraction."""
    sharpe: Statistic
    sharpe_lower: Statistic
    """The lower bound of the 95% confidence interval."""
    sharpe_upper: Statistic


class EquityCurve(Record):
    """Equity after each test bar, from an initial capital of 1."""

    time: list[str]
    net: list[float]
    buy_and_hold: list[float]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(dict(self) | {"time": pd.to_datetime(self.time)})


class BacktestResult(Record):
    run: str
    sentence: str
    rule: str
    parameters: dict[str, float | None]
    """The rule's parameters, chosen on validation. A `threshold` of None never trades."""
    fee_bp: float
    slippage_bp: float
    filled_at: str
    net: Performance
    gross: Performance
    buy_and_hold: Performance
    turnover: Statistic
    """The mean change of position per origin; a reversal counts two."""
    trade_count: int
    equity: EquityCurve

    def build_table(self) -> TextTable:
        """Return the table that the terminal and notebooks show."""
        strategies = {
            "After costs": self.net,
            "Before costs": self.gross,
            "Buy-and-hold": self.buy_and_hold,
        }
        rows = [
            [
                name,
                format_fixed(item.sharpe),
                UNDEFINED
                if item.sharpe_lower is None
                else f"{format_fixed(item.sharpe_lower)} to {format_fixed(item.sharpe_upper)}",
                format_percent(item.total_return),
                format_percent(item.max_drawdown),
            ]
            for name, item in strategies.items()
        ]
        return TextTable(
            ["Strategy", "Sharpe ratio", "95% interval", "Return", "Max drawdown"], rows
        )

    def plot(self) -> "Figure":
        """Return the equity curve as a Matplotlib figure."""
        from nahas_figures.api import draw_equity

        curve = self.equity
        times = np.array([*map(parse_timestamp, curve.time)])
        label = f"{self.rule.replace('_', ' ').capitalize()} rule after costs"
        return draw_equity(times, label, np.array(curve.net), np.array(curve.buy_and_hold))

    def _repr_html_(self) -> str:
        from nahas_figures.api import render_summary

        return render_summary([self.sentence, self.build_table()])

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("run", self.run), ("rule", self.rule), ("net_sharpe", self.net.sharpe)]
