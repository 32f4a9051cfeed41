"""The JSON API, the metrics, downloads, error states and access control."""

import csv
import io
import re
from pathlib import Path
from urllib.parse import urlencode

import httpx2
import pytest
from dashboard_support import serve_dashboard
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support import INLINE_RIDGE_SETTINGS, read_directory, simulate_frame

import nahas_core as nahas
import nahas_dashboard
from nahas_core.application import ResultStore
from nahas_dashboard.app import create_app
from nahas_dashboard.server import check_binding

TOKEN = "0123456789abcdef"


def create_client(**options):
    return TestClient(create_app(ResultStore(read_only=True), **options), "http://localhost")


def test_api_returns_stored_results(client, shared):
    (summary,) = client.get("api/runs", params={"where": f"tag={shared.markup}"}).json()
    result = client.get(f"api/runs/{summary['run']}").json()
    assert (result["run"], result["test"]["rmse"]) == (shared.marked, summary["rmse"])
    (study,) = client.get("api/studies").json()
    assert sum(client.get(f"api/studies/{study['study']}").json()["jobs"].values()) == 16
    stale_flags = {status["name"]: status["stale"] for status in client.get("api/live").json()}
    assert stale_flags == {"prod": False, shared.marked: True}


def test_metrics_report_alarm_and_stale_feed(client, shared):
    values = {
        (sample.name, sample.labels.get("alarm")): sample.value
        for family in text_string_to_metric_families(client.get("metrics").text)
        for sample in family.samples
        if sample.labels.get("symbol") == shared.markup
    }
    assert values["nahas_live_stale", None] == 1
    assert (values["nahas_live_alarm", "decay"], values["nahas_live_alarm", "early_decay"]) == (
        1,
        0,
    )


def test_downloads_have_rows_and_no_formula(client, shared):
    series_key = urlencode({"venue": "file", "symbol": shared.markup, "interval": "1h"})
    paths = ["runs?", f"runs/{shared.panel}?", "studies?", "live?", f"live/{shared.stale_stream}?"]
    paths += ["data?", f"data/series?{series_key}&"]
    paths += [f"compare?run={shared.marked}&run={shared.judged}&"]
    for path in paths:
        response = client.get(f"{path}format=csv").raise_for_status()
        rows = list(csv.reader(io.StringIO(response.text)))
        assert len(rows) > 1, path
        assert not [cell for row in rows for cell in row if cell.startswith("=")], path


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("runs/missing", 404, "`nahas runs` lists them"),
        ("runs/ridge-0000000001", 404, "copy the run here"),
        ("api/runs/missing", 404, '{"error":'),
        ("api/runs?where=nonsense", 400, "such as model=ridge"),
        ("live/missing", 404, "`nahas status` lists them"),
        ("compare?run=latest", 400, "Select 2 to 8 runs"),
        ("runs?page=0", 400, "The parameter page is invalid"),
        ("data/series?venue=a&symbol=b&interval=c", 404, "`nahas data list`"),
        ("static/..%2Fapp.py", 404, "Check the address"),
        ("runs/..%2Fnahas.db", 404, "Check the address"),
        ("docs", 404, "Check the address"),
    ],
)
def test_error_names_remedy(client, path, status, text):
    response = client.get(path)
    assert response.status_code == status
    assert text in response.text


def test_foreign_host_header_and_writes_are_refused(client):
    assert client.get("api/runs", headers={"Host": "dashboard.invalid"}).status_code == 400
    assert client.delete("api/runs/latest").status_code == 405


@pytest.mark.parametrize("path", ["/nahas", "/nahas/runs", "/runs"])
def test_prefix_works_whether_or_not_proxy_strips_it(path):
    assert 'href="/nahas/live"' in create_client(prefix="/nahas").get(path).raise_for_status().text


def test_empty_store_says_what_to_do_and_stays_absent(home):
    client = create_client()
    commands = {"runs": "demo", "studies": "study", "live": "live", "data": "data import"}
    for section, command in commands.items():
        assert f"<code>nahas {command}" in client.get(section).text
        assert client.get(f"{section}?format=csv").status_code == 200
    assert "nahas_runs 0" in client.get("metrics").text
    assert not home.exists()


def test_only_loopback_may_be_bound_without_token():
    """`check_binding` opens no socket."""
    check_binding("::1", "")
    check_binding("0.0.0.0", TOKEN)
    for token in ("", "short"):
        with pytest.raises(nahas.NahasError, match="not loopback, so NAHAS_UI_TOKEN"):
            check_binding("0.0.0.0", token)


def test_mariadb_store_is_served_unchanged_behind_token(on_mariadb, home, monkeypatch):
    nahas.data_import(simulate_frame(), symbol="AAA")
    source = {"data": {"source": "store", "symbol": "AAA"}}
    runs = [nahas.train(None, INLINE_RIDGE_SETTINGS | source).run for _ in range(2)]
    stream = nahas.live(runs[0], settings={"study.engine": "inline"}, once=True).stream
    paths = ["runs?search=aaa", f"runs/{runs[0]}", "compare?run={}&run={}".format(*runs), "studies"]
    paths += [f"live/{stream}", "data/series?venue=file&symbol=AAA&interval=1h", "metrics"]
    files = read_directory(home)
    monkeypatch.setenv("NAHAS_UI_TOKEN", TOKEN)
    with (
        serve_dashboard() as url,
        httpx2.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        assert {client.get(path).status_code for path in paths} == {401}
        assert client.get("metrics", auth=("user", TOKEN[::-1])).status_code == 401
        assert client.get("runs", auth=("user", TOKEN)).status_code == 200
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert {client.get(path).status_code for path in paths} == {200}
    assert read_directory(home) == files


def test_only_public_interfaces_are_imported():
    sources = (path.read_text() for path in Path(nahas_dashboard.__file__).parent.rglob("*.py"))
    imports = re.findall(
        r"(?:from|import) (nahas_(?!dashboard)[\w.]+(?: import api)?)", "".join(sources)
    )
    modules = {name.replace(" import ", ".") for name in imports}
    assert {name for name in modules if not name.endswith(".api")} == {
        "nahas_core.application",
        "nahas_core.plugin",
    }
