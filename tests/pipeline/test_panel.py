"""Panels: common splits, pooling, the pooled verdict, and the commands that accept them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from support import INLINE_RIDGE_SETTINGS, invoke_cli, run_cli, simulate_frame

import nahas_core as nahas

SETTINGS = INLINE_RIDGE_SETTINGS | {"data.columns": "close"}
INLINE_ENGINE = {"study.engine": "inline"}


def simulate_panel(row_count=1200, symbols=("AAA", "BBB", "CCC"), **options):
    return {
        name: simulate_frame(row_count, seed=seed, **options) for seed, name in enumerate(symbols)
    }


def test_glob_list_long_table_store_and_frames_give_same_run():
    frames = simulate_panel()
    for symbol, frame in frames.items():
        frame.to_csv(f"{symbol}_1h.csv", index=False)
        nahas.data_import(frame, symbol=symbol)
    pd.concat(frames, names=["ticker"]).reset_index(0).sort_values("time").to_csv(
        "long.csv", index=False
    )
    expected = nahas.train(frames, SETTINGS)
    sources = [{"path": "*_1h.csv"}, {"path": [f"{name}_1h.csv" for name in frames]}]
    for data in [*sources, {"path": "long.csv"}, {"source": "store"}]:
        run = nahas.train(None, SETTINGS | {"data": data | {"symbols": "all"}})
        assert run.test.return_r2 == pytest.approx(expected.test.return_r2, rel=1e-9)
        assert run.config["data"]["symbols"] == ["AAA", "BBB", "CCC"]


def test_data_commands_need_one_symbol_of_a_panel():
    table = pd.concat(simulate_panel(30), names=["ticker"]).reset_index(0)
    with pytest.raises(nahas.NahasError, match="this command reads one series"):
        nahas.data_show(table, {"data.symbols": "all"})
    assert nahas.data_show(table, {"data.symbols": "all", "data.symbol": "BBB"}).rows == 30


def test_invalid_file_is_rejected_by_name():
    for symbol, frame in simulate_panel().items():
        frame.assign(close=-frame.close if symbol == "BBB" else frame.close).to_csv(
            f"{symbol}.csv", index=False
        )
    with pytest.raises(nahas.NahasError, match="BBB"):
        nahas.train("*.csv", SETTINGS | {"data.symbols": "all"})


def test_splits_are_common_despite_listing_delisting_and_gaps():
    frames = simulate_panel(2000, ("EARLY", "LATE", "DELISTED", "GAPS", "NEW", "SHORT"))
    frames["LATE"], frames["NEW"] = frames["LATE"][700:], frames["NEW"][1600:]
    frames["DELISTED"], frames["SHORT"] = frames["DELISTED"][:1850], frames["SHORT"][:900]
    frames["GAPS"] = frames["GAPS"].drop(range(1690, 1710))
    run = nahas.train(frames, SETTINGS | {"window.horizon": 3})
    assert run.setup.excluded_symbols == ["NEW"]
    assert re.search(r"Excluded symbol\s+─+\s+NEW", invoke_cli("show", run.run))
    assert list(run.symbols) == ["DELISTED", "EARLY", "GAPS", "LATE"]
    assert run.setup.train.end < run.setup.validation.start
    assert run.setup.validation.end < run.setup.test.start
    assert nahas.export(run.run).groupby("symbol").origin.min().drop("GAPS").nunique() == 1


@pytest.mark.parametrize(
    "settings", [{}, {"data.pool": False}, {"distribution.method": "conformal"}]
)
def test_later_bars_of_any_symbol_leave_forecasts_unchanged(settings):
    frames = simulate_panel(process="ar1", phi=0.2)
    changed = {name: frame.copy() for name, frame in frames.items()}
    for frame in changed.values():
        frame.loc[1021:, ["open", "high", "low", "close"]] *= 1.3
    exports = [
        nahas.export(nahas.train(data, SETTINGS | settings).run) for data in (frames, changed)
    ]
    original, modified = (
        export[export.origin <= frames["AAA"].time[1020]].filter(regex="^(forecast|q)")
        for export in exports
    )
    assert len(original) > 0
    assert original.equals(modified)


def test_identical_symbols_add_no_evidence():
    frame = simulate_frame(3000, process="ar1", phi=0.1)
    settings = SETTINGS | {"model.penalty": 1.0}
    single, tripled = (nahas.train(dict.fromkeys(names, frame), settings) for names in ("A", "ABC"))
    assert tripled.tests.signal.statistic == pytest.approx(single.tests.signal.statistic)
    assert "divided by 3" in tripled.symbols["A"].verdict.sentence


def test_pool_finds_signal_too_weak_for_one_symbol():
    run = nahas.train(
        simulate_panel(3000, [f"S{index}" for index in range(20)], process="ar1", phi=0.06),
        SETTINGS,
    )
    assert run.verdict.label == "skill"
    assert sum(item.verdict.label == "skill" for item in run.symbols.values()) <= 2


def test_rank_ic_matches_scipy():
    run = nahas.train(simulate_panel(symbols="ABCDE", process="ar1", phi=0.3), SETTINGS)
    correlations = [
        spearmanr(rows.forecast / rows["last"], rows.actual / rows["last"]).statistic
        for _, rows in nahas.export(run.run).groupby("origin")
    ]
    assert run.cross_section.rank_ic == pytest.approx(np.mean(correlations))
    assert run.cross_section.long_short.gross_sharpe > 0


@pytest.mark.parametrize(
    "settings", [{}, {"data.pool": False}, {"distribution.method": "conformal"}]
)
def test_predict_equals_backtest(settings):
    frames = simulate_panel()
    run = nahas.train(frames, SETTINGS | settings)
    prediction = nahas.predict(
        run.run, {name: frames[name][:1100] for name in frames}, INLINE_ENGINE
    )
    export = nahas.export(run.run)
    expected = export[export.origin == frames["AAA"].time[1099]]
    assert [item.forecast for item in prediction.forecasts] == pytest.approx(
        list(expected.forecast)
    )
    if "q0.05" in expected:
        quantiles = [item.quantiles["0.05"] for item in prediction.forecasts]
        assert quantiles == pytest.approx(list(expected["q0.05"]))


def test_new_symbol_requires_data_symbols_and_a_pooled_model():
    frames, new_frames = simulate_panel(), {"NEW": simulate_frame(seed=9)}
    pooled = nahas.train(frames, SETTINGS | {"distribution.method": "conformal"}).run
    with pytest.raises(nahas.NahasError, match=r"Set data\.symbols"):
        nahas.predict(pooled, new_frames, INLINE_ENGINE)
    (forecast,) = nahas.predict(
        pooled, new_frames, INLINE_ENGINE | {"data.symbols": "NEW"}
    ).forecasts
    assert (
        forecast.quantiles["0.05"] < new_frames["NEW"].close.iloc[-1] < forecast.quantiles["0.95"]
    )
    separate = nahas.train(frames, SETTINGS | {"data.pool": False}).run
    with pytest.raises(nahas.NahasError, match="Only a pooled model"):
        nahas.predict(separate, new_frames, INLINE_ENGINE | {"data.symbols": "NEW"})


def test_finetune_uses_only_unseen_bars():
    frames = simulate_panel(2400)
    parent = nahas.train({name: frames[name][:1200] for name in frames}, SETTINGS)
    child = nahas.finetune(parent.run, frames, INLINE_ENGINE)
    assert child.setup.train.start > parent.setup.seen_until
    assert child.finetune.parent.n == child.test.n


def test_study_compare_and_judge_accept_panels():
    frames = simulate_panel(process="ar1", phi=0.3)
    study = nahas.study(
        frames, SETTINGS | {"split.folds": 2, "study.grid": {"data.pool": [True, False]}}
    )
    assert (len(study.leaderboard), study.verdict.label) == (2, "skill")
    assert list(study.comparisons[0].evaluation.symbols) == list(frames)
    runs = [nahas.train(frames, SETTINGS | {"window.size": size}) for size in (4, 8)]
    assert len(nahas.compare([run.run for run in runs]).comparisons) == 1
    judged = nahas.judge(nahas.export(runs[0].run).rename(columns={"symbol": "unique_id"}))
    assert judged.tests.signal.statistic == pytest.approx(runs[0].tests.signal.statistic)


def test_report_escapes_html_in_symbols():
    run = nahas.train(simulate_panel(symbols=["<b>A", "B", "C"]), SETTINGS)
    assert "Rank IC" in run_cli("show", "latest").stdout
    html = Path(run.report).read_text()
    assert "&lt;b&gt;A" in html
    assert "<b>A" not in html


def simulate_panel_with_late_listing():
    frames = simulate_panel(3000)
    return frames | {"CCC": frames["CCC"][1900:]}


def test_predict_skips_an_excluded_symbol_with_too_few_bars(caplog):
    frames = {name: frame.loc[:1999] for name, frame in simulate_panel_with_late_listing().items()}
    result = nahas.predict(nahas.train(frames, SETTINGS), frames, INLINE_ENGINE)
    assert [forecast.symbol for forecast in result.forecasts] == ["AAA", "BBB"]
    assert "CCC" in caplog.text


def test_predict_names_a_requested_symbol_with_too_few_bars():
    frames = simulate_panel()
    run = nahas.train(frames, SETTINGS)
    with pytest.raises(nahas.NahasError, match="DDD: A new symbol"):
        nahas.predict(run, {"DDD": frames["AAA"][:100]}, INLINE_ENGINE | {"data.symbols": "all"})


def test_finetune_skips_a_symbol_that_the_parent_excluded():
    frames = simulate_panel_with_late_listing()
    parent = nahas.train({name: frame.loc[:1999] for name, frame in frames.items()}, SETTINGS)
    assert nahas.finetune(parent, frames, INLINE_ENGINE).setup.excluded_symbols == ["CCC"]
