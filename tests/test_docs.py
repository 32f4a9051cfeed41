"""The manual's examples run, and what it repeats from the code is current."""

import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
from support import ROOT, run_cli, simulate_frame

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PLUGIN_PAGES = ["comparing-models.md", "own-models.md", "gamlss.md"]  # Other sessions run these.


def write_example_files():
    simulate_frame(1500).to_csv("prices.csv", index=False)
    Path("coins").mkdir()
    for seed, symbol in enumerate(["BTCUSDT", "ETHUSDT", "SOLUSDT"]):
        simulate_frame(1500, seed=seed).to_csv(f"coins/{symbol}_1h.csv", index=False)
    days = pd.date_range("2019-12-01", periods=120)
    pd.DataFrame({"date": days, "value": days.day}).to_csv("sentiment.csv", index=False)


def find_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if find_code_blocks(page, "(?:console|python)") and page.name not in PLUGIN_PAGES
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page):
    write_example_files()
    for text in find_code_blocks(page, "toml"):
        if filename_match := re.match(r"# (\S+\.toml)", text):
            Path(filename_match[1]).write_text(text)
            run_cli("study", filename_match[1], "--dry-run")
    for code in find_code_blocks(page, "python"):
        exec(code, {"__name__": "example"})
    if page.name != "README.md":  # Its commands name the reader's files.
        for line in "".join(find_code_blocks(page, "console")).splitlines():
            command, _, comment = line.removeprefix("$ nahas ").partition("  # exits with ")
            assert run_cli(*shlex.split(command), status=int(comment or 0)).stdout


def test_reference_is_current():
    page = runpy.run_path(str(DOCS / "make_reference.py"))["render_page"]()
    stored_page = (DOCS / "reference.md").read_text()
    if "`nahas ui`" not in page:  # nahas-dashboard is not installed.
        stored_page = re.sub(r"(?s)### `nahas ui`.*?(?=##)", "", stored_page)
    assert stored_page == page, "run python docs/make_reference.py"


def test_tutorial_matches_example_package():
    for name in ("pyproject.toml", "nahas_ewma.py", "tests/test_ewma.py"):
        assert (DOCS / "examples/nahas-ewma" / name).read_text() in (
            DOCS / "plugins.md"
        ).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", (page.parent / path).read_text())
            assert anchor in [title.lower().replace(" ", "-") for title in titles]
