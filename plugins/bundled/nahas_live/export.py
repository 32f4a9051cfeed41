"""The export of stored live forecasts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from nahas_core.application import NotFoundError, ResultStore
from nahas_core.plugin import convert_to_datetime_index
from nahas_live.repository import StreamRepository
from nahas_live.state import ForecastRecord

_COLUMNS = ["origin", "time", "step", "last", "actual", "forecast", "made", "late", "state", "run"]
_RISK_FIELDS = "volatility", "var", "expected_shortfall"


def export_live(run: str) -> pd.DataFrame:
    """Return every forecast that `live` stored under the name `run`, or made with the run `run`.

    A name's rows include those of its earlier runs. `stream` tells the series apart.
    """
    store = ResultStore()
    run_id = store.load_trained_run(run).run
    rows = []
    for stream in StreamRepository.list_streams(store.database):
        state = stream.load_state()
        is_own_stream = stream.name in (run, run_id)
        if is_own_stream or (run_id in state.monitors and not store.resolve_alias(run)):
            records = [*stream.list_replaced_records(), *stream.list_records()]
            records.sort(key=lambda record: (record.origin, record.step))
            rows += [
                (stream, record) for record in records if is_own_stream or record.run == run_id
            ]
    if not rows:
        raise NotFoundError(f"{run} has no live forecasts. Run `nahas live {run}` first.")
    return build_records_frame(rows)


def build_records_frame(rows: Sequence[tuple[StreamRepository, ForecastRecord]]) -> pd.DataFrame:
    """Return the exported columns of each record in `rows`."""
    frame = pd.DataFrame([vars(record) for _, record in rows], columns=_COLUMNS)
    times = {
        column: convert_to_datetime_index(frame[column].to_numpy(np.int64))
        for column in ("origin", "time", "made")
    }
    quantiles = pd.DataFrame([record.quantiles for _, record in rows]).add_prefix("q")
    frame = frame.astype({"actual": float}).assign(**times).join(quantiles)
    risk_measures = pd.json_normalize(
        [
            {name: value for name in _RISK_FIELDS if (value := getattr(record, name)) is not None}
            for _, record in rows
        ],
        sep="_",
    )
    symbols = pd.Series([record.symbol for _, record in rows])
    frame = frame.assign(stream=[stream.label for stream, _ in rows], symbol=symbols)
    return frame.join(risk_measures)
