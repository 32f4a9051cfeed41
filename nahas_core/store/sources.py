"""Loads candles from any source. Exchange candles are cached in the store."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from nahas_core.config.settings import CovariateSettings, DataSettings
from nahas_core.config.symbols import is_same_symbol
from nahas_core.config.validation import validate_table
from nahas_core.contracts.candles import MAX_SYMBOLS, Candles, Panel
from nahas_core.contracts.errors import NahasError, suggest_name
from nahas_core.contracts.feeds import Feed
from nahas_core.contracts.models import Progress, ignore_progress
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.covariates import join_covariates, resolve_covariate
from nahas_core.data.intervals import get_duration
from nahas_core.data.quality import check_quality
from nahas_core.data.resampling import resample_candles
from nahas_core.data.sources import load_candles, load_panel, resolve_source_options

if TYPE_CHECKING:
    from nahas_core.config.loader import Frame


def open_feed(data: DataSettings, registry: Registry) -> Feed | None:
    """Return the feed of `data.source`, or None if it is not an exchange. The caller closes it."""
    source = registry.get("data_source", data.source)
    return source.load()(resolve_source_options(data, registry)) if source.provides_feed else None


def fetch_candles(
    data: DataSettings,
    registry: Registry,
    frame: "Frame | None" = None,
    needs_target: bool = True,
    progress: Progress = ignore_progress,
) -> Candles:
    """Return the candles from `data.start` to `data.end`, downloading any that are missing.

    `frame` and `needs_target` are passed to `load_candles`. `progress` receives download progress.
    """
    feed = open_feed(data, registry)
    if feed is None:
        return load_candles(data, registry, frame, needs_target)
    from nahas_core.store.sync import CandleSync

    with closing(feed):
        sync = CandleSync(feed, *data.get_time_bounds())
        sync.download(progress)
    if not len(candles := sync.read_candles()):
        raise build_no_candles_error(feed, data)
    return candles


def fetch_panel(
    data: DataSettings,
    registry: Registry,
    frame: "Frame | None",
    allow_missing: bool,
    progress: Progress = ignore_progress,
) -> Panel:
    """Return the candles of `data.symbols`, sorted. `allow_missing` skips those that are absent."""
    requested = None if data.symbols == "all" else data.symbols
    _check_symbol_count(len(requested or ()))
    if data.options.get("symbol"):
        raise NahasError("data.symbol selects one series and data.symbols a panel. Set only one.")
    if not registry.get("data_source", data.source).read_panel:
        if not requested:
            raise NahasError(
                f"The {data.source} source cannot list its symbols. List data.symbols."
            )
        members = {}
        for symbol in sorted(set(requested)):
            settings = data.model_copy(update={"symbol": symbol, "symbols": None})
            members[symbol] = fetch_candles(settings, registry, progress=progress)
        return Panel(members)
    available = load_panel(data, registry, frame)
    members = {} if requested else available
    for symbol in requested or ():
        if match := next((name for name in available if is_same_symbol(name, symbol)), None):
            members[symbol] = available[match]
        elif not allow_missing:
            raise NahasError(
                f"The data has no symbol {symbol}. {suggest_name(symbol, available):.300}"
            )
    if not members:
        raise NahasError(
            f"The data has none of data.symbols between data.start and data.end. It has: "
            f"{', '.join(available) or 'nothing':.300}. Set data.symbols."
        )
    _check_symbol_count(len(members))
    return Panel({name: replace(members[name], symbol=name) for name in sorted(members)})


def _check_symbol_count(symbol_count: int) -> None:
    if symbol_count > MAX_SYMBOLS:
        raise NahasError(
            f"A panel has at most {MAX_SYMBOLS:,} symbols; got {symbol_count:,}. "
            "List fewer in data.symbols."
        )


def prepare_series(
    series: Sequence[Candles], data: DataSettings, registry: Registry, keeps_all_rows: bool = False
) -> list[Candles]:
    """Resample, check and clean each of `series`, and join `data.covariates` to it.

    `keeps_all_rows` overrides `data.clean`, for commands that show a source as it is.
    """
    prepared = []
    for candles in series:
        candles = resample_candles(candles, data) if data.resample else candles
        candles, is_bar = check_quality(candles, data.target, data.changes == "relative")
        if data.clean and not keeps_all_rows and is_bar.any() and not is_bar.all():
            candles = candles[is_bar]
        prepared.append(candles)
    if not data.covariates:
        return prepared
    covariates = []
    for settings in data.covariates:
        try:
            candles = _fetch_covariate(settings, prepared, registry)
            covariates.append((resolve_covariate(settings, candles, prepared), candles))
        except NahasError as error:
            error.args = (f"The covariate {settings.name}: {error}",)
            raise
    return [join_covariates(candles, data, covariates) for candles in prepared]


def _fetch_covariate(
    settings: CovariateSettings, series: Sequence[Candles], registry: Registry
) -> Candles:
    keys = {"source": settings.source, "target": settings.columns[0], "columns": settings.columns}
    data = validate_table(DataSettings, settings.options | keys, "data.covariates")
    if data.covariates:
        raise NahasError("a covariate cannot have covariates. List them all in data.covariates.")
    if registry.get("data_source", data.source).provides_feed and not data.start:
        # Download only the candles that the join can use.
        interval = data.resample or getattr(
            resolve_source_options(data, registry), "interval", "1d"
        )
        durations = settings.delay, settings.max_age or "7d", *[interval] * 4
        start_time = min(candles.times[0] for candles in series) - sum(map(get_duration, durations))
        data = data.model_copy(update={"start": format_timestamp(start_time)})
    (candles,) = prepare_series([fetch_candles(data, registry)], data, registry)
    for name in settings.columns:
        if name not in candles.columns:
            raise NahasError(f"there is no column {name!r}. {suggest_name(name, candles.columns)}")
    return candles


def build_no_candles_error(feed: Feed, data: DataSettings) -> NahasError:
    """Build the error for a `feed` with no candles from `data.start` to `data.end`."""
    return NahasError(
        f"{feed.venue} has no finished {feed.interval} candles of {feed.symbol} from "
        f"{data.start or 'its listing'} to {data.end or 'now'}. Check data.start and data.end."
    )


def sync_candles_since(feed: Feed, start_time: int) -> Candles:
    """Download new bars from `feed`, and return those that open at or after `start_time` (ms)."""
    from nahas_core.store.sync import CandleSync

    sync = CandleSync(feed, start_time, None)
    sync.download()
    return sync.read_candles()
