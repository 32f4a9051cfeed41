"""Each page's main job, in Chromium."""

import csv
import re

import pytest
from playwright.sync_api import expect
from support import wait_until

FAN_TIME_SCRIPT = "document.querySelector('.chart').data?.at(-1).x.at(-1)"


def list_run_ids(page):
    page.wait_for_load_state()
    return page.locator(".runs .id").all_text_contents()


def test_runs_are_paged_filtered_and_sorted(page):
    page.goto("runs?search=COP")
    first_page_ids = list_run_ids(page)
    page.get_by_role("link", name="Next").click()
    page.wait_for_url(re.compile("page=2"))
    assert first_page_ids + list_run_ids(page) == [f"ridge-{i:010x}" for i in range(60)][::-1]

    page.get_by_label("Where").fill("symbol=COIN1")
    page.keyboard.press("Enter")
    expect(page.locator(".runs tbody tr")).to_have_count(20)
    page.get_by_role("link", name="Return R²").click()
    page.wait_for_url(re.compile("sort=-return_r2"))
    indices = sorted(range(1, 60, 3), key=lambda index: index * 7919 % 10_007)
    assert list_run_ids(page) == [f"ridge-{index:010x}" for index in indices]
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with download.value.path().open() as file:
        assert [row["run"] for row in csv.DictReader(file)] == list_run_ids(page)

    page.get_by_label("And", exact=True).fill("window.sise=8")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean window.size?")


def test_run_opens_with_markup_as_text(page, shared):
    page.goto("runs?search=onerror")
    page.get_by_role("link", name=shared.markup).click()
    expect(page.locator(".runs tbody tr")).to_have_count(1)
    page.get_by_role("link", name=shared.marked).click()
    expect(page.locator(".links .tag")).to_have_text(shared.markup)
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator(".chart .plot-container")).to_have_count(page.locator(".chart").count())


def test_panel_run_opens_with_sortable_symbols(page, shared):
    page.goto(f"runs/{shared.panel}")
    page.locator(".sortable button").first.click()
    expect(page.locator(".sortable td:first-child")).to_have_text([shared.markup, "AAA"])
    expect(page.locator(".chart .trace").first).to_be_attached()


def test_runs_are_selected_and_compared_by_keyboard(page, shared):
    page.goto("runs?search=onerror")
    for run_id in (shared.marked, shared.other):
        page.get_by_label(f"Select {run_id}").press("Space")
    page.get_by_role("button", name="Compare 2 runs").press("Enter")
    expect(page.locator(".settings tr", has_text="window.size")).to_have_text("window.size512")
    expect(page.locator(".settings")).not_to_contain_text("model.name")
    legend = page.locator(".chart").nth(1).locator(".legendtext")
    expect(legend).to_have_text(["actual", shared.other, shared.marked])


def test_live_streams_show_causes_and_fan_updates(page, shared):
    page.goto("live")
    row = page.locator("tr", has_text=shared.stale_stream)
    expect(row.locator(".pill")).to_have_text(["decay", "stale"])
    expect(row).to_contain_text(shared.markup)
    expect(page.locator(".notice", has_text="DECAY ALARM")).to_contain_text("less accurate")
    page.get_by_role("link", name="prod-").click()
    expect(page.locator(".alarms tbody tr")).to_have_count(4)
    expect(page.locator(".chart").first).to_contain_text("5–95%")
    page.evaluate("window.isSameDocument = true")
    first_time = page.evaluate(FAN_TIME_SCRIPT)
    wait_until(lambda: page.evaluate(FAN_TIME_SCRIPT) > first_time)
    assert page.evaluate("window.isSameDocument")


def test_series_shows_anomalies_and_loads_zoomed_bars(page, shared):
    page.goto("data")
    page.get_by_role("link", name=shared.markup).click()
    expect(page.locator(".gaps td").last).to_have_text("3")
    expect(page.locator(".suspect-bars")).to_contain_text("1, the first at 2020-01-09T08:00:00Z")
    expect(page.locator(".chart .trace")).to_be_attached()
    chart = page.locator(".chart")
    chart.evaluate("x => Plotly.relayout(x, {'xaxis.range': ['2020-01-02', '2020-01-02 09:30']})")
    wait_until(lambda: chart.evaluate("chart => chart.data[0].x.length") == 10)


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_pages_fit_a_phone(page, shared, color_scheme):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme=color_scheme)
    for path in ("runs", f"runs/{shared.judged}", "studies", f"live/{shared.stale_stream}", "data"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    red_value = int(
        page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
    )
    assert (red_value < 64) == (color_scheme == "dark")


def test_study_shows_progress_then_results(page, shared):
    """The last test of this module, since it lets the study finish."""
    page.goto("studies")
    expect(page.locator(".pill")).to_have_text("incomplete")
    page.locator("a.id").click()
    progress = page.locator("#progress")
    expect(progress).to_have_text(re.compile(r"^\d of 16 jobs"))
    shared.job_permits.release(16)
    expect(progress).to_have_text("16 of 16 jobs finished")
    study = shared.study.result()
    expect(page.locator(".verdict")).to_contain_text(study.verdict.sentence)
    expect(page.locator("h2:text('Leaderboard') ~ .scroll").first).to_contain_text(
        study.leaderboard[0].name
    )
    pairwise_table = page.locator("h2:text('Against the benchmark') ~ .scroll").first
    expect(pairwise_table.locator("tbody tr")).to_have_count(15)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 17
    page.locator(".jobs a").first.click()
    expect(page.locator(".links")).to_contain_text(f"A job of {study.study}")
