"""Store tests, run on SQLite and on a real MariaDB."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from mariadb import PASSWORD, find_free_port
from slow_plugin import SOURCE as SLOW_PLUGIN_SOURCE
from support import (
    INLINE_RIDGE_SETTINGS,
    NAHAS_COMMAND,
    RIDGE_SETTINGS,
    format_set_options,
    install_plugin,
    read_directory,
    run_cli,
    simulate_frame,
    wait_until,
)

import nahas_core as nahas
from nahas_core.store import schema
from nahas_core.store.runs import RunStore


def export_stored_candles(symbol="X", **options):
    return nahas.data_export(None, {"data": {"source": "store", "symbol": symbol, **options}})


def execute_statement(statement):
    RunStore().database.write(lambda connection: connection.execute(sa.text(statement)))


@pytest.mark.usefixtures("any_database")
class TestEveryDatabase:
    def test_migrations_build_the_declared_schema(self):
        def compare_schema(connection):
            context = MigrationContext.configure(connection)
            return context.get_current_revision(), compare_metadata(context, schema.metadata)

        assert RunStore().database.write(compare_schema) == (schema.REVISION, [])

    def test_upgrade_from_first_revision_preserves_data(self):
        nahas.data_import(simulate_frame(), symbol="X")
        execute_statement("DROP TABLE studies")
        execute_statement("UPDATE alembic_version SET version_num = '0001'")
        assert nahas.studies() == []
        assert len(export_stored_candles()) == 600

    def test_prices_round_trip_exactly(self):
        bars, rng = simulate_frame(3000), np.random.default_rng(0)
        for name in ("open", "high", "low", "close", "volume"):
            bars[name] = rng.uniform(1, 10, 3000) * 10.0 ** rng.integers(-300, 300, 3000)
        ascending_columns = ["low", "open", "close", "high"]
        bars[ascending_columns] = np.sort(bars[ascending_columns])
        bars.loc[:3, "close"] = [0.1 + 0.2, 5e-324, np.finfo(float).max, np.nan]
        bars["time"] += pd.Timedelta("59999ms") + pd.Timedelta(days=365 * 30)
        nahas.data_import(bars, symbol="X")
        pd.testing.assert_frame_equal(
            export_stored_candles(), bars, check_exact=True, check_dtype=False
        )

    def test_result_with_undefined_statistics_round_trips(self):
        bars = simulate_frame()
        bars.loc[450:, "close"] = 100.0
        bars = bars.rename(columns={"open": "Ação 📈"})
        result = nahas.train(bars, {**INLINE_RIDGE_SETTINGS, "data.columns": ["Ação 📈"]})
        assert result.test.r2 is None
        assert result.test.return_r2 is None
        assert nahas.show(result.run) == result

    def test_import_is_idempotent(self):
        assert nahas.data_import(simulate_frame()[:400], symbol="X").added == 400
        second_import = nahas.data_import(simulate_frame()[300:], symbol="X")
        assert (second_import.added, second_import.changed, second_import.unchanged) == (
            200,
            0,
            100,
        )
        assert nahas.data_import(simulate_frame(), symbol="X").unchanged == 600
        from_store = nahas.train(
            None, {**INLINE_RIDGE_SETTINGS, "data": {"source": "store", "symbol": "X"}}
        )
        from_frame = nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS)
        assert from_store.setup == from_frame.setup.model_copy(update={"symbol": "X"})
        assert from_store.test == from_frame.test

    def test_conflicting_import_is_rolled_back_unless_replace_is_set(self):
        nahas.data_import(simulate_frame()[:100].drop(columns="volume"), symbol="X")
        conflicting_bars = simulate_frame()
        conflicting_bars.loc[50, "close"] = 1.5
        with pytest.raises(nahas.NahasError, match=r"already has close.*2020-01-03T02:00:00Z"):
            nahas.data_import(conflicting_bars, symbol="X")
        assert len(export_stored_candles()) == 100
        assert nahas.data_import(conflicting_bars, symbol="X", replace=True).changed == 100
        pd.testing.assert_frame_equal(export_stored_candles(), conflicting_bars)

    def test_bars_with_time_zone_offset_are_rejected(self):
        days = simulate_frame(30, interval="1d")
        nahas.data_import(days, symbol="X")
        with pytest.raises(nahas.NahasError, match="falls between"):
            nahas.data_import(days.assign(time=days.time + pd.Timedelta("3h")), symbol="X")

    def test_series_keys_are_distinct_and_case_sensitive(self):
        months = simulate_frame(30, seed=1).assign(
            time=pd.date_range("2020-01-01", periods=30, freq="MS")
        )
        series = {
            ("a", "X", "1m"): simulate_frame(30, interval="1m"),
            ("a", "X", "1M"): months,
            ("a", "x", "1m"): simulate_frame(30, interval="1m", seed=2),
            ("A", "X", "1m"): simulate_frame(30, interval="1m", seed=3),
            ("a", "'; DROP TABLE candles; -- ₿", "1m"): simulate_frame(30, interval="1m", seed=4),
        }
        for (venue, symbol, interval), bars in series.items():
            assert nahas.data_import(bars, symbol=symbol, source=venue).interval == interval
        for (venue, symbol, interval), bars in series.items():
            assert export_stored_candles(symbol, venue=venue, interval=interval).close.equals(
                bars.close
            )
        with pytest.raises(nahas.NahasError, match="Choose one with data"):
            export_stored_candles()
        with pytest.raises(nahas.NahasError, match="These are 1m bars, not 1M"):
            nahas.data_import(simulate_frame(30, interval="1m"), symbol="X", interval="1M")

    def test_concurrent_processes_create_and_populate_one_store(self, prices):
        commands = 2 * [
            ["data", "import", prices, "--symbol=X"],
            ["train", prices, *format_set_options(INLINE_RIDGE_SETTINGS)],
        ]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda arguments: run_cli(*arguments), commands))
        assert (len(nahas.runs()), len(export_stored_candles())) == (2, 600)

    def test_newer_format_or_schema_requires_upgrade(self):
        nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS)
        execute_statement("UPDATE runs SET format = 99")
        with pytest.raises(nahas.NahasError, match=r"format 99.*Upgrade Nahas"):
            nahas.show("latest")
        execute_statement("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(nahas.NahasError, match=r"schema 9999.*Upgrade Nahas"):
            nahas.runs()

    def test_show_works_without_run_directory(self, home):
        result = nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS)
        shutil.rmtree(home / "runs")
        assert nahas.show(result.run).verdict == result.verdict
        with pytest.raises(nahas.NahasError, match="Point NAHAS_HOME"):
            nahas.export(result.run)
        with pytest.raises(nahas.NahasError, match="no run '%'"):
            nahas.show("%")


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:s3cret@127.0.0.1:{port}/db",
        "mysql://me@127.0.0.1:{port}/db?password=s3cret",
        "mysql://me:x@s3cret@127.0.0.1:{port}/db",
        "mysql://me:s3cret/db",
        "me:s3cret",
    ],
)
def test_invalid_url_fails_before_training_and_redacts_password(
    url, prices, site, tmp_path, monkeypatch
):
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    monkeypatch.setenv("NAHAS_DATABASE_URL", url.format(port=find_free_port()))
    stderr = run_cli(
        "train", prices, *format_set_options({**RIDGE_SETTINGS, "model.name": "slow"}), status=2
    ).stderr
    assert "NAHAS_DATABASE_URL" in stderr
    assert "s3cret" not in stderr
    assert not (tmp_path / "fitting").exists()


def test_wrong_password_is_redacted(on_mariadb, monkeypatch):
    url = os.environ["NAHAS_DATABASE_URL"]
    monkeypatch.setenv("NAHAS_DATABASE_URL", url.replace(PASSWORD, "s3cret"))
    stderr = run_cli("runs", status=2).stderr
    assert "Access denied" in stderr
    assert "s3cret" not in stderr


def test_run_is_saved_despite_database_outage(on_mariadb, prices, site, tmp_path, home):
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    command = [
        *NAHAS_COMMAND,
        "train",
        prices,
        "--json",
        *format_set_options({**RIDGE_SETTINGS, "model.name": "slow"}),
    ]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until((tmp_path / "fitting").exists)
    on_mariadb.kill()
    try:
        (tmp_path / "go").touch()
        output, stderr = process.communicate(timeout=60)
    finally:
        on_mariadb.start()
    assert process.returncode == 0
    assert "runs are safe" in stderr
    assert [summary.run for summary in nahas.runs()] == [json.loads(output)["run"]]
    assert len(nahas.predict("latest").forecasts) == 1
    assert PASSWORD.encode() not in b"".join([stderr.encode(), *read_directory(home).values()])


def test_symbol_is_inferred_or_required(prices):
    with pytest.raises(nahas.NahasError, match="--symbol"):
        nahas.data_import(prices)
    assert nahas.data_import(prices.rename("BTC_USDT-1h.csv")).symbol == "BTC_USDT"
    assert nahas.data_import(simulate_frame().assign(ticker="PETR4")).symbol == "PETR4"


def test_corrupt_file_error_names_the_file(home):
    run = nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS).run
    (home / "runs" / run / "test.safetensors").write_bytes(b"half a file")
    with pytest.raises(nahas.NahasError, match=r"test\.safetensors is damaged"):
        nahas.export(run)
    (home / "nahas.db").write_bytes(b"not a database" * 100)
    with pytest.raises(nahas.NahasError, match=r"nahas\.db cannot be used"):
        nahas.runs()
