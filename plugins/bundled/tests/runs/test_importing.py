"""`runs --reindex`, `import`, and the symbol check of `predict` and `finetune`."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from support import INLINE_RIDGE_SETTINGS, run_cli, run_cli_json, simulate_frame

import nahas_core as nahas

INLINE_ENGINE = {"study.engine": "inline"}


@pytest.fixture
def received_run(prices, home, tmp_path):
    """The directory of a run from another home."""
    run = nahas.train(prices, INLINE_RIDGE_SETTINGS).run
    home.rename(tmp_path / "received")
    return tmp_path / "received" / "runs" / run


def test_reindex_restores_runs_after_database_loss(prices, home):
    runs = [nahas.train(prices, INLINE_RIDGE_SETTINGS) for _ in range(3)]
    (home / "nahas.db").unlink()
    (home / "runs" / runs[2].run / "model.safetensors").write_bytes(b"")
    result = run_cli_json("runs", "--reindex")
    assert list(result["skipped"]) == [runs[2].run]
    assert [summary.run for summary in nahas.runs()] == [runs[1].run, runs[0].run]
    assert nahas.show(runs[0].run) == runs[0]


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_import_accepts_run_or_parent_directory(received_run, depth):
    directory = [received_run, *received_run.parents][depth]
    assert nahas.import_runs(directory).added == [received_run.name]
    assert nahas.import_runs(directory).unchanged == 1
    assert nahas.predict("latest", None, INLINE_ENGINE).run == received_run.name


def test_import_renders_report_again(received_run):
    (received_run / "report.html").write_text("<script>received</script>")
    run_cli("import", received_run)
    assert "received</script>" not in Path(nahas.show("latest").report).read_text()


def test_import_refuses_id_that_is_a_path(received_run, home):
    record = json.loads((received_run / "run.json").read_text())
    record["id"] = record["result"]["run"] = "../../ridge-0123456789"
    (received_run / "run.json").write_text(json.dumps(record))
    assert "damaged" in run_cli("import", received_run, status=2).stderr
    assert not home.exists()


def test_import_of_corrupted_run_succeeds_or_raises_nahas_error(received_run, home):
    @settings(max_examples=40)
    @given(
        st.sampled_from(["run.json", "test.safetensors"]),
        st.floats(0, 0.999),
        st.binary(max_size=3),
    )
    def check_import(filename, position, replacement):
        original = (received_run / filename).read_bytes()
        index = int(position * len(original))
        (received_run / filename).write_bytes(
            original[:index] + replacement + original[index + 3 :]
        )
        try:
            (run,) = nahas.import_runs(received_run).added
        except nahas.NahasError:
            assert nahas.runs() == []
        else:
            assert len(nahas.export(run)) > 0
        finally:
            (received_run / filename).write_bytes(original)
            shutil.rmtree(home, ignore_errors=True)

    check_import()


@pytest.mark.parametrize("command", ["predict", "finetune"])
def test_other_symbol_is_refused_unless_requested(command):
    simulate_frame().to_csv("BTCUSDT_1h.csv", index=False)
    simulate_frame(1200, seed=1).to_csv("ETHUSDT_1h.csv", index=False)
    assert nahas.train("BTCUSDT_1h.csv", INLINE_RIDGE_SETTINGS).setup.symbol == "BTCUSDT"
    arguments = command, "latest", "--data=ETHUSDT_1h.csv", "--set=study.engine=inline"
    assert "data.symbol=ETHUSDT" in run_cli(*arguments, status=2).stderr
    run_cli(*arguments, "--set=data.symbol=ETHUSDT")
