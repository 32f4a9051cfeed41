"""`promote`, `rollback` and `names`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import (
    INLINE_RIDGE_SETTINGS,
    RIDGE_SETTINGS,
    format_set_options,
    run_cli,
    run_cli_json,
)

import nahas_core as nahas
from nahas_core import NahasError

INLINE_ENGINE = {"study.engine": "inline"}


def test_aliases_keep_history_and_resolve_as_run_ids(prices, any_database):
    first, second, third = (
        nahas.train(prices, INLINE_RIDGE_SETTINGS | {"window.size": size}).run for size in (4, 6, 8)
    )
    for run_id in (first, second, second, third):
        nahas.promote(run_id, "prod")
    nahas.promote("prod", "Prod")
    assert [nahas.rollback("prod").run, run_cli_json("rollback", "prod")["run"]] == [second, first]
    with pytest.raises(NahasError, match="no earlier run"):
        nahas.rollback("prod")
    aliases = {alias.name: alias for alias in nahas.names()}
    assert [entry.run for entry in aliases["prod"].history] == [first, second, third, second, first]
    assert aliases["Prod"].run == third
    assert nahas.show("prod").run == nahas.predict("prod", None, INLINE_ENGINE).run == first
    assert nahas.export("prod").equals(nahas.export(first))
    assert len(nahas.compare(["prod", "Prod"]).leaderboard) == 2


def test_concurrent_promotions_are_all_recorded(prices, any_database):
    runs = [nahas.train(prices, INLINE_RIDGE_SETTINGS).run for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run_id: nahas.promote(run_id, "prod"), runs))
    (name,) = nahas.names()
    assert sorted(entry.run for entry in name.history) == sorted(runs)


def test_invalid_aliases_are_rejected(prices):
    run_id = run_cli_json("train", prices, *format_set_options(RIDGE_SETTINGS))["run"]
    for name in ("latest", "study-1", run_id, "a b", "../x", "", "x" * 65):
        with pytest.raises(NahasError, match=r"name|an id"):
            nahas.promote(run_id, name)
    assert "prod is now" in run_cli("promote", run_id, "prod").stdout
    assert "Did you mean prod" in run_cli("rollback", "prd", status=2).stderr
    assert run_id in run_cli("names").stdout
