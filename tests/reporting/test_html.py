from pathlib import Path

import pytest
from browser import open_page
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas

MARKUP = "</script><img src=x onerror=document.write(1)>"


def test_report_renders_offline_with_verdict_first_and_markup_escaped():
    bars = simulate_frame(3000, process="ar1", phi=0.4).rename(columns={"open": MARKUP})
    result = nahas.train(
        bars, {**INLINE_RIDGE_SETTINGS, "window.horizon": 2, "data.columns": [MARKUP]}
    )
    with open_page(result.report) as page:
        text = page.inner_text("body")
        assert text.split("\n")[0] == "Skill"
        assert result.verdict.sentence in text
        assert page.locator("h2").all_inner_texts() == [
            "Against the baselines",
            "Forecast against actual",
            "Predicted against realized returns",
            "Cumulative loss against the naive forecast",
            "Errors",
            "Learning curves",
            "Setup",
        ]
        assert page.locator(".chart:has(.trace)").count() == 5
        assert MARKUP in text
        assert not page.locator("img").count()
        loss_reduction = page.evaluate("document.querySelectorAll('.chart')[2].data[0].y.at(-1)")
        assert loss_reduction / 100 == pytest.approx(result.test.return_r2)


def test_finetune_and_replay_reports_render_distribution_charts():
    bars = simulate_frame(3000, process="garch")
    parent = nahas.train(bars[:1500], {**INLINE_RIDGE_SETTINGS, "distribution.method": "conformal"})
    child = nahas.finetune(parent.run, bars, INLINE_RIDGE_SETTINGS)
    with open_page(child.report) as page:
        verdicts = page.locator(".verdict p").all_inner_texts()
        assert verdicts == [child.verdict.sentence, child.distribution.verdict.sentence]
        assert child.finetune.sentence in page.inner_text("body")
        assert page.locator(".chart:has(.trace)").count() == 8
        fan_values = page.evaluate("document.querySelector('.chart').data.map(x => x.y.at(-1))")
        row = nahas.export(child.run).iloc[-1]
        expected = 100 * (row[["q0.01", "q0.99"]] / row["last"] - 1)
        assert fan_values[:2] == pytest.approx(list(expected))
    status = nahas.live(parent.run, settings=INLINE_RIDGE_SETTINGS, replay=bars[:1600])
    with open_page(status.report) as page:
        assert f"{status.score.n} scored" in page.inner_text("body")
        loss_reduction = page.evaluate("document.querySelector('.chart').data[0].y.at(-1)")
        assert loss_reduction / 100 == pytest.approx(status.score.return_r2)
        assert page.locator(".chart:has(.trace)").count() == 2


@pytest.mark.parametrize(
    ("target_normalizer", "expected_text"),
    [
        ("relative_last", "equals the naive forecast exactly"),
        ("minmax", "does not equal the naive forecast"),
    ],
)
def test_report_states_whether_constant_output_equals_naive_forecast(
    target_normalizer, expected_text
):
    report = Path(
        nahas.train(
            simulate_frame(), {**INLINE_RIDGE_SETTINGS, "normalizer.y": target_normalizer}
        ).report
    )
    html = report.read_text()
    assert expected_text in html
    report.unlink()
    assert Path(nahas.show("latest").report).read_text() == html


def test_report_size_is_bounded_for_long_series():
    data = {"source": "simulated", "bars": 400_000, "columns": ["close"]}
    result = nahas.train(None, {**INLINE_RIDGE_SETTINGS, "data": data, "split.train": 0.1})
    assert Path(result.report).stat().st_size < 7e6
