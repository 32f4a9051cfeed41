"""Result methods, serialization, and the documentation's examples."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scoringrules
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from nahas_core import NahasError
from nahas_core.plugin import Bundle
from nahas_gamlss import GAMLSS, Result
from nahas_gamlss.families.symmetric import Normal

DOCUMENTATION_PATH = Path(__file__).parents[3] / "docs/gamlss.md"
FRAME = pd.read_csv(Path(__file__).parent / "reference/gamlss_data.csv")
FRAME = FRAME.assign(g=np.resize(["a", "b", "c"], len(FRAME))).set_axis(FRAME.index[::-1] * 2)
FRAME["<b>`x`</b>"] = FRAME.x2


def fit_family(family):
    return GAMLSS(family, mu=f"{family} ~ x1 + x2", sigma="~ x1").fit(FRAME)


@pytest.fixture(scope="module")
def complex_model():
    mu = r"TF ~ g * poly(x1, 2) + s(`<b>\`x\`</b>`, k=5) + offset(x1 / 2) + I(g == 'a'):abs(x2)"
    return GAMLSS("TF", mu=mu, sigma="~ s(x1, k=4, period=3)", nu=5).fit(FRAME)


def test_predictions_match_scipy_distribution():
    result = fit_family("TF")
    mu, sigma, nu = result.predict(FRAME).to_numpy().T
    assert_allclose(mu, np.c_[np.ones(1500), FRAME.x1, FRAME.x2] @ result.coefficients["mu"])
    t = stats.t(nu, mu, sigma)
    assert_allclose(result.quantiles(FRAME, [0.01, 0.7]).T, t.ppf([[0.01], [0.7]]))
    assert_allclose(result.cdf(FRAME, at=0.5), t.cdf(0.5))
    assert_allclose(result.cdf(FRAME, at="NO"), t.cdf(FRAME.NO))
    assert_allclose(result.residuals(FRAME), stats.norm.ppf(t.cdf(FRAME.TF)))
    assert -2 * t.logpdf(FRAME.TF).sum() == pytest.approx(result.deviance)
    assert 2 * result.log_score(FRAME).sum() == pytest.approx(result.deviance)
    assert result.crps(FRAME).index.equals(FRAME.index)


@pytest.mark.parametrize(
    ("family", "score", "tolerance"),
    [
        ("NO", scoringrules.crps_normal, 2e-3),
        ("TF", lambda y, mu, sigma, nu: scoringrules.crps_t(y, nu, mu, sigma), 2e-3),
        ("GA", lambda y, mu, s: scoringrules.crps_gamma(y, s**-2, scale=mu * s**2), 2e-3),
        ("NBI", lambda y, mu, s: scoringrules.crps_negbinom(y, 1 / s, mu=mu), 1e-8),
    ],
)
def test_crps_matches_closed_forms(family, score, tolerance):
    result = fit_family(family)
    expected = score(FRAME[family].to_numpy(), *result.predict(FRAME).to_numpy().T)
    assert_allclose(result.crps(FRAME), expected, rtol=tolerance)


def test_crps_is_accurate_for_large_and_outlying_counts():
    frame = pd.DataFrame({"y": [0, 4e5, 1e6, 2.6e6]})
    result = GAMLSS("NBI", mu="y ~ 1", sigma=0.05).fit(frame)
    outlier_frame = pd.DataFrame({"y": [1e9]})
    for rows in (frame, outlier_frame):
        expected = scoringrules.crps_gamma(rows.y.to_numpy(), 20, scale=1e6 / 20)
        assert_allclose(result.crps(rows), expected, rtol=1e-3)


@pytest.mark.parametrize("family", ["SST", "NBI"])
def test_the_pit_of_simulated_responses_is_uniform(family):
    result = fit_family(family)
    draws = result.simulate(FRAME, 2, seed=1)
    assert draws.equals(result.simulate(FRAME, 2, seed=1))
    assert not draws[0].equals(draws[1])
    assert stats.kstest(result.pit(FRAME.assign(**{family: draws[0]})), "uniform").pvalue > 0.01


def test_intercept_only_model_broadcasts_to_every_row():
    result = GAMLSS("GA", mu="GA ~ 1").fit(FRAME)
    assert_allclose(result.predict(FRAME[:3]).mu, [FRAME.GA.mean()] * 3, rtol=1e-4)
    assert result.quantiles(FRAME[:3], [0.1, 0.9]).shape == (3, 2)


def test_summary_reports_wald_tests_and_smooth_edf(complex_model):
    summary = complex_model.summary()
    row = summary.coefficients.loc["mu", "g[T.b]"]
    assert row.standard_error**2 == pytest.approx(
        complex_model.covariance["mu", "g[T.b]"]["mu", "g[T.b]"]
    )
    assert row.p_value == pytest.approx(stats.chi2(1).sf((row.estimate / row.standard_error) ** 2))
    assert summary.smooths.edf.sum() + len(summary.coefficients) == pytest.approx(complex_model.edf)
    assert "s(x1, k=4, period=3)" in str(summary)
    assert "1,500 observations" in str(summary)


def test_plots_show_residuals_and_escape_column_names(complex_model):
    repeated_frame = pd.concat([FRAME] * 20)
    residual_trace, _, pit, *_ = complex_model.plot(repeated_frame).data
    assert len(residual_trace.y) < 2200
    assert max(residual_trace.y) == complex_model.residuals(FRAME).max()
    assert np.mean(pit.y) == pytest.approx(1)
    assert complex_model.plot_smooths().layout.xaxis.title.text == "&lt;b&gt;`x`&lt;/b&gt;"


def test_invalid_prediction_data_is_rejected(complex_model):
    for call, message in [
        (
            lambda: complex_model.predict(FRAME.assign(g="d")),
            "category 'd', which is not in the training data",
        ),
        (lambda: complex_model.predict(FRAME.assign(x1=np.nan)), "'x1' is missing"),
        (lambda: complex_model.quantiles(FRAME, [5, 95]), "strictly between 0 and 1"),
        (lambda: fit_family("NO").predict(FRAME.assign(x1=1e6)), "sigma overflows"),
        (lambda: fit_family("NBI").crps(FRAME.assign(NBI=0.5)), "outside the support"),
    ]:
        with pytest.raises(NahasError, match=message):
            call()


def test_save_and_load_round_trip(complex_model, tmp_path):
    complex_model.save(tmp_path / "model")
    loaded = Result.load(tmp_path / "model")
    assert loaded.predict(FRAME).equals(complex_model.predict(FRAME))
    assert str(loaded.summary()) == str(complex_model.summary())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_custom_family_does_not_load_as_registered_family_of_same_name(tmp_path):
    class CustomNormal(Normal): ...

    GAMLSS(CustomNormal(), mu="NO ~ x1").fit(FRAME).save(tmp_path / "model")
    with pytest.raises(NahasError, match="Pass it in `using`"):
        Result.load(tmp_path / "model")
    assert isinstance(Result.load(tmp_path / "model", using=[CustomNormal()]).family, CustomNormal)


@pytest.fixture(scope="module")
def saved_model(complex_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model"
    complex_model.save(path)
    return path, path.read_bytes()


def test_load_rejects_unknown_function_and_truncated_file(saved_model):
    path, content = saved_model
    bundle = Bundle.from_bytes(content)
    text = json.dumps(bundle.info).replace('"function": "abs"', '"function": "load"')
    for corrupt_content in (Bundle(bundle.arrays, json.loads(text)).to_bytes(), content[:-9], b""):
        path.write_bytes(corrupt_content)
        with pytest.raises(NahasError, match="is corrupt"):
            Result.load(path)


def iterate_json_entries(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from iterate_json_entries(tree[key])


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.integers(0, 10_000), st.sampled_from([None, -1, 0, 1e300, "x1", "1/0", [], {}, [[1]], True])
)
def test_corrupt_metadata_loads_valid_model_or_raises_nahas_error(saved_model, entry_index, value):
    path, content = saved_model
    bundle = Bundle.from_bytes(content)
    entries = list(iterate_json_entries(bundle.info))
    parent, key = entries[entry_index % len(entries)]
    parent[key] = value
    path.write_bytes(bundle.to_bytes())
    with suppress(NahasError):
        assert np.isfinite(Result.load(path).predict(FRAME[:5])).all(axis=None)


def test_documentation_examples_match_documented_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, namespace = DOCUMENTATION_PATH.read_text("utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, namespace)
    assert re.search(r"```text\n(.*?)```", text, re.DOTALL)[1] in capsys.readouterr().out
    ratios = namespace["table"].loc["varying"] / namespace["table"].loc["constant"]
    assert ratios["RMSE"] == pytest.approx(1, abs=0.005)
    assert ratios["CRPS"] < 0.9
    assert ratios["PIT distance"] < 0.25
    scipy_coefficients = namespace["objective"].split(namespace["scipy_solution"].x)
    assert_allclose(scipy_coefficients["mu"], namespace["solution"].coefficients["mu"], atol=1e-4)
    suite = namespace["TestGumbel"]()
    for test_name in (name for name in dir(suite) if name.startswith("test_")):
        getattr(suite, test_name)()
