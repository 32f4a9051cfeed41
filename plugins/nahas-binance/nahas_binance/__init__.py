"""Binance's spot candles, which need no API key."""

from nahas_binance.options import BinanceOptions
from nahas_core.plugin import Component, Exchange, hookimpl


@hookimpl
def nahas_data_sources() -> list[Component]:
    summary = "Binance's spot candles, downloaded into the store"
    return [Exchange("binance", "nahas_binance.feed:BinanceFeed", BinanceOptions, summary)]
