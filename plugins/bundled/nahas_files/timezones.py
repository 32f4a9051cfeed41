"""Convert naive wall-clock times to UTC, and read the UTC offsets of other times."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nahas_core.plugin import DAY, Int64Array, NahasError, format_timestamp
from nahas_files.aliases import normalize_text
from nahas_files.raw_table import Cells, RawTable, clean_cells, is_text, sample_cells
from nahas_files.timestamps import ParsedTimes, parse_clock

_ZONE = re.compile(
    r"(?i:(America|Europe|Asia|Africa|Australia|US)\\?/[a-z_]+|(UTC|GMT) ?[+-]0?[1-9]|Bras[ií]lia)"
    r"|\b([ECMP][SD]T|ET|[CE]ES?T|BRT|MES?Z|[JKIB]ST|MSK)\b|_([ecp][sd]t|cest|cet|brt|jst)\b"
)


def check_no_zone_is_named(table: RawTable, time_label: str) -> None:
    """Raise if `time_label`, the preamble or a column of `table` names a zone other than UTC."""
    is_zone_header = re.compile(r"time.?zone|tz|fuso.*|zeitzone").fullmatch
    columns = (
        cells
        for cells, label in zip(table.columns, table.labels, strict=True)
        if is_zone_header(normalize_text(label))
    )
    texts = [time_label, table.preamble, *(str(sample_cells(cells, 1)) for cells in columns)]
    if zone := _ZONE.search(" ".join(texts)):
        raise NahasError(
            f"{table.name} mentions the zone {zone[0].strip('_')}, and its times have no offset. "
            'Set data.timezone, such as "America/New_York" or "UTC".'
        )


def read_utc_offsets(cells: Cells, times: Int64Array) -> list[tuple[int, int]]:
    """Return the changes of the UTC offset that `cells` write, as `Candles.utc_offsets`.

    `times` holds the UTC time (ms) of each cell.
    """
    if pa.types.is_timestamp(cells.type) and cells.type.tz not in (None, "UTC"):
        local_times = pc.local_timestamp(cells).cast(pa.timestamp("ms"), safe=False)
        offsets = (np.asarray(local_times.cast(pa.int64())) - times + 500) // 1000 * 1000
    elif is_text(cells) and any(map(_parse_utc_offset, sample_cells(cells))):
        suffixes = pc.utf8_slice_codeunits(clean_cells(cells).fill_null(""), -6).dictionary_encode()
        distinct_offsets = [*map(_parse_utc_offset, suffixes.dictionary.to_pylist())]
        offsets = np.array(distinct_offsets)[np.asarray(suffixes.indices)]
    else:
        return []
    order = np.argsort(times, kind="stable")
    rows = order[np.append(True, np.diff(offsets[order]) != 0)]
    return list(zip(times[rows].tolist(), offsets[rows].tolist(), strict=True))


def _parse_utc_offset(text: str) -> int:
    match = re.search(r"([+-]\d\d?:?(\d\d)?|[A-Za-z]{3,4})$", text)
    return -int(np.nan_to_num(parse_clock(f"0{match[0]}")[0])) if match else 0


def convert_to_utc(table: RawTable, times: ParsedTimes, zone: str | None) -> Int64Array:
    """Return `times` as UTC epoch milliseconds, localizing naive values to `zone`.

    `times` must contain no NaN. `table` supplies the locations that errors cite.
    """
    milliseconds = times.milliseconds.astype(np.int64)
    naive_rows = np.flatnonzero(np.broadcast_to(times.is_naive, milliseconds.shape))
    if zone is None or not len(naive_rows):
        return milliseconds
    import pandas as pd

    index = pd.DatetimeIndex(milliseconds[naive_rows].astype("datetime64[ms]"))
    # If a transition skips midnight, as in Brazil, a daily bar opens at the first valid time.
    nonexistent: Any = "NaT" if (milliseconds[naive_rows] % DAY).any() else "shift_forward"
    dst_times, standard_times = (
        index.tz_localize(zone, np.full(len(index), is_dst), nonexistent)
        .tz_convert(None)
        .to_numpy()
        for is_dst in (True, False)
    )
    if np.isnat(dst_times).any():
        row = naive_rows[np.isnat(dst_times).argmax()]
        raise NahasError(
            f"{table.format_location(row)}: {format_timestamp(milliseconds[row])[:-1]} does not "
            f"exist in {zone} because of a daylight saving transition. Check data.timezone."
        )
    instants = np.minimum(dst_times, standard_times).astype("datetime64[ms]").astype(np.int64)
    later_instants = np.maximum(dst_times, standard_times).astype("datetime64[ms]").astype(np.int64)
    # The end of DST repeats an hour. The repetition starts where the times stop increasing.
    direction = 1 if milliseconds[0] <= milliseconds[-1] else -1
    ambiguous_rows = np.flatnonzero(instants != later_instants)[::direction]
    transition_starts = np.flatnonzero(np.abs(np.diff(instants[ambiguous_rows])) > DAY) + 1
    for rows in np.split(ambiguous_rows, transition_starts):
        steps = np.diff(instants[rows])
        fold_indices = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
        if len(fold_indices):
            instants[rows[fold_indices[0] + 1 :]] = later_instants[rows[fold_indices[0] + 1 :]]
        elif len(rows):
            instants[rows] = _resolve_ambiguous_times(
                table, int(naive_rows[rows[0]]), instants, later_instants, rows, zone
            )
    milliseconds[naive_rows] = instants
    return milliseconds


def _resolve_ambiguous_times(
    table: RawTable, row: int, earlier: Int64Array, later: Int64Array, rows: Int64Array, zone: str
) -> Int64Array:
    """Return the instants of `rows` in a repeated hour that align with the other bars."""
    step = int(np.median(np.abs(np.diff(earlier)))) if len(earlier) > 1 else 0
    start_index, end_index = int(rows.min()), int(rows.max())
    neighbour = earlier[start_index - 1 if start_index else min(end_index + 1, len(earlier) - 1)]
    aligned = [
        instants
        for instants in (earlier, later)
        if step and (instants[rows[0]] - neighbour) % step == 0
    ]
    if len(aligned) == 1:
        return aligned[0][rows]
    # At either end of the file, the other occurrence is outside its time range.
    if earlier[rows].max() == earlier.max():
        return earlier[rows]
    if earlier[rows].min() == earlier.min():
        return later[rows]
    raise NahasError(
        f"{table.format_location(row)}: this time occurs twice in {zone}, at the end of DST, and "
        "the file has it once. Add its UTC offset, or remove the row."
    )
