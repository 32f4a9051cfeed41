"""The sample source: daily index prices that need no download."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distribution
from typing import Literal

from nahas_core.plugin import Candles, Options
from nahas_files.options import FileOptions


class SampleOptions(Options):
    symbol: Literal["sp500", "nasdaq"] = "sp500"
    """sp500 or nasdaq: daily candles from 1999 to 2018, as the arch package ships them."""


def load_sample(options: SampleOptions, columns: Sequence[str] = ()) -> Candles:
    """Return the candles of `options.symbol`. `columns` is as for `read_source`."""
    from nahas_files.reading import read_source

    # Located rather than imported, since importing arch takes seconds.
    path = distribution("arch").locate_file(f"arch/data/{options.symbol}/{options.symbol}.csv.gz")
    return replace(read_source(FileOptions(path=str(path)), columns), symbol=options.symbol)
