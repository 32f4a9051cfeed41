"""Fitting: closed-form solutions, invariances, smoothing and convergence failures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from nahas_core import NahasError
from nahas_gamlss import GAMLSS, Block, NotConverged, Objective, Penalty, fit

REAL_LINE_FAMILIES = ["NO", "LO", "TF", "PE", "JSU", "SST", "SHASHo"]


def simulate_data(row_count=600, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, row_count))
    noise = np.exp(0.4 * z) * rng.standard_t(6, row_count)
    return pd.DataFrame(
        {"x": x, "z": z, "y": 1 + x + noise, "periodic": np.sin(3 * x) + 0.3 * noise}
    )


def test_normal_fit_equals_least_squares_across_chunks():
    frame = simulate_data(40_000)
    result, least_squares = GAMLSS(mu="y ~ x").fit(frame), stats.linregress(frame.x, frame.y)
    assert_allclose(result.coefficients["mu"], [least_squares.intercept, least_squares.slope])
    errors = np.array([least_squares.intercept_stderr, least_squares.stderr]) * np.sqrt(
        1 - 2 / len(frame)
    )
    assert_allclose(result.standard_errors["mu"], errors, rtol=1e-5)
    assert result.bic == pytest.approx(result.deviance + 3 * np.log(len(frame)))


def test_fixed_penalty_equals_ridge_regression():
    rng = np.random.default_rng(0)
    x, y, root = rng.standard_normal((5, 8)), rng.standard_normal(5), rng.standard_normal((6, 8))
    blocks = [Block("sigma"), Block("mu", x, penalties=[Penalty(root.T @ root, 3)])]
    solution, inverse = fit("NO", y, blocks), np.linalg.inv(x.T @ x + 3 * root.T @ root)
    assert_allclose(solution.coefficients["mu"], inverse @ x.T @ y)
    assert_allclose(solution.covariance, inverse, atol=1e-10)
    assert_allclose(solution.edf["mu"], np.diag(inverse @ x.T @ x))


@pytest.mark.parametrize("overlap", [False, True])
def test_estimated_penalty_weights_maximize_marginal_likelihood(overlap):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((80, 20))
    y = x @ np.r_[rng.normal(0, 1, 10), rng.normal(0, 0.2, 10)] + rng.standard_normal(80)
    penalty_matrices = np.diag(np.repeat([1.0, overlap], 10)), np.diag(np.repeat([0.0, 1], 10))

    def compute_loss(log_values):
        prior = np.linalg.inv(np.tensordot(np.exp(log_values), penalty_matrices, 1))
        return -stats.multivariate_normal(cov=np.eye(80) + x @ prior @ x.T).logpdf(y)

    blocks = [
        Block("mu", x, penalties=[Penalty(matrix, None) for matrix in penalty_matrices]),
        Block("sigma"),
    ]
    expected_weights = np.exp(optimize.minimize(compute_loss, [0, 0]).x)
    assert_allclose(fit("NO", y, blocks).penalty_weights["mu"], expected_weights, rtol=0.03)


def test_integer_weights_equal_repeated_rows():
    frame = simulate_data().assign(n=np.arange(600) % 4)
    frame.loc[0, "y"] = 1e200
    model = GAMLSS("TF", mu="y ~ x", sigma="~ z")
    weighted, repeated = model.fit(frame, "n"), model.fit(frame.loc[frame.index.repeat(frame.n)])
    assert weighted.bic == pytest.approx(repeated.bic)
    assert_allclose(weighted.covariance, repeated.covariance, atol=1e-5)
    tiny_weight_result = model.fit(frame, frame.n * 1e-9)
    assert_allclose(
        tiny_weight_result.coefficients["sigma"], weighted.coefficients["sigma"], atol=1e-4
    )


def test_offsets_and_fixed_parameters():
    frame = pd.DataFrame({"count": [3, 0, 11, 7], "hours": [1, 0.5, 4, 2]})
    result = GAMLSS("NBI", mu="count ~ offset(log(hours))", sigma=1e-9).fit(frame)
    assert np.exp(result.coefficients["mu"]["(Intercept)"]) == pytest.approx(21 / 7.5, rel=1e-3)
    predictions = GAMLSS(mu="count ~ 0 + offset(2)").fit(frame).predict(frame)
    assert_allclose(predictions, [[2, np.sqrt((1 + 4 + 81 + 25) / 4)]] * 4, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("family", [*REAL_LINE_FAMILIES, "LOGNO", "GA"])
def test_fit_is_scale_equivariant(family, scale):
    frame = (
        simulate_data()
        if family in REAL_LINE_FAMILIES
        else simulate_data().assign(periodic=lambda f: np.exp(f.periodic))
    )
    model = GAMLSS(family, mu="periodic ~ s(x, k=12) + z", sigma="~ z")
    unscaled, scaled = model.fit(frame), model.fit(frame * scale)
    assert scaled.deviance - 1200 * np.log(scale) == pytest.approx(unscaled.deviance, abs=0.01)
    expected = unscaled.quantiles(frame, [0.1, 0.9])
    assert_allclose(scaled.quantiles(frame * scale, [0.1, 0.9]) / scale, expected, atol=2e-3)


def test_deviance_is_shift_invariant():
    frame, model = simulate_data(), GAMLSS("JSU", mu="y ~ x", sigma="~ z")
    assert model.fit(frame + 1e8).deviance == pytest.approx(model.fit(frame).deviance, abs=1e-3)


@pytest.mark.parametrize("family", ["TF", "SST", "JSU"])
def test_heavy_tails_converge_to_the_normal_on_light_tailed_data(family):
    frame = pd.DataFrame({"y": stats.truncnorm(-2, 2).ppf(np.linspace(0.001, 0.999, 500))})
    normal = -2 * stats.norm(0, frame.y.std(ddof=0)).logpdf(frame.y).sum()
    assert GAMLSS(family, mu="y ~ 1").fit(frame).deviance == pytest.approx(normal, abs=0.01)


def test_student_t_fit_is_robust_to_outlier():
    frame = simulate_data()
    frame.loc[3, "y"] = 1e9
    result = GAMLSS("TF", mu="y ~ x", sigma="~ z").fit(frame)
    assert_allclose(result.coefficients["mu"], [1, 1], atol=0.15)


@pytest.mark.parametrize("power", [0.7, 1.0])
def test_fit_converges_for_nondifferentiable_density(power):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal(2000), stats.gennorm(power).rvs(2000, random_state=rng)
    result = GAMLSS("PE", mu="y ~ x").fit(pd.DataFrame({"x": x, "y": x + noise}))
    assert result.deviance < -2 * stats.gennorm(power).logpdf(noise).sum()
    assert np.exp(result.coefficients["nu"].item()) == pytest.approx(power, abs=0.1)


def test_degenerate_density_raises_not_converged():
    frame = simulate_data(60)
    frame.loc[3, "y"] = 1e12
    with pytest.raises(NotConverged, match="peak density diverges"):
        GAMLSS("PE", mu="y ~ x").fit(frame)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["NO", "TF", "PE"])
def test_splines_in_both_parameters_do_not_collapse_on_isolated_rows(family, seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.standard_normal(1000), 5)
    sigma = 0.3 * np.exp(np.cos(x))
    frame = pd.DataFrame({"x": x, "y": np.sin(3 * x) + sigma * rng.standard_normal(1001)})
    fitted = GAMLSS(family, mu="y ~ s(x)", sigma="~ s(x)").fit(frame).predict(frame)
    assert np.abs(fitted.mu - np.sin(3 * x)).mean() < 0.1
    assert np.abs(np.log(fitted.sigma / sigma)).mean() < 0.12
    assert (fitted.sigma / sigma).min() > 0.01


def test_spline_is_linear_on_linear_data_and_extrapolates_linearly():
    frame = simulate_data()
    assert GAMLSS("TF", mu="y ~ s(x)", sigma="~ z").fit(frame).edf < 5 + 1.5
    periodic = GAMLSS(mu="periodic ~ s(x)").fit(frame)
    for end, direction in [(frame.x.min(), -1), (frame.x.max(), 1)]:
        x = end + direction * np.array([-1e-5, 0, 1, 100])
        slopes = np.diff(periodic.predict(pd.DataFrame({"x": x})).mu) / np.diff(x)
        assert_allclose(slopes, slopes[0], atol=1e-3)
        assert abs(slopes[0]) < 4


def test_cyclic_spline_is_smooth_at_period_boundary():
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 24, 5000)
    frame = pd.DataFrame({"hour": hour, "y": rng.normal(0, np.exp(np.sin(hour * np.pi / 12)))})
    result = GAMLSS(mu="y ~ 0", sigma="~ s(hour, period=24)").fit(frame)
    hours = np.array([-1e-4, 0, 1e-4, 6, 23.5, 30, -18])
    log_values = np.log(result.predict(pd.DataFrame({"hour": hours})).sigma)
    assert_allclose(log_values, np.sin(hours * np.pi / 12), atol=0.07)
    assert log_values[1] - log_values[0] == pytest.approx(log_values[2] - log_values[1], rel=1e-3)


def test_splines_interact_with_categories_numbers_and_each_other():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-2, 2, (2000, 2)), columns=["x", "z"])
    frame["g"] = np.where(frame.z > 0, "up", "down")
    for terms, true_mean in [
        ("s(x):g", np.sign(frame.z) * np.cos(frame.x)),
        ("s(x):z", frame.z * np.cos(frame.x)),
        ("s(x, k=7):s(z, k=7)", np.sin(frame.z) * np.cos(frame.x) + frame.x),
    ]:
        result = GAMLSS(mu=f"y ~ {terms}").fit(frame.assign(y=rng.normal(true_mean, 0.3)))
        assert np.abs(result.predict(frame).mu - true_mean).mean() < 0.04


def test_exceeding_max_iterations_raises_not_converged():
    with pytest.raises(NotConverged, match="still changing after 1 iterations"):
        GAMLSS("SST", mu="y ~ x", sigma="~ z", max_iterations=1).fit(simulate_data())


@pytest.mark.parametrize("family", REAL_LINE_FAMILIES)
def test_unbounded_likelihood_raises_not_converged(family):
    frame = simulate_data(100).assign(g=["singleton"] + ["rest"] * 99)
    for mu, sigma in [("I(2 * x + 1) ~ x", "~ 1"), ("y ~ g", "~ g")]:
        with pytest.raises(NotConverged, match="did not converge"):
            GAMLSS(family, mu=mu, sigma=sigma).fit(frame)


ONES = np.ones((3, 1))


@pytest.mark.parametrize(
    ("construct_invalid", "message"),
    [
        (lambda: Penalty([[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: Penalty([[1]], -1), "non-negative"),
        (lambda: Block("mu", ONES, penalties=[Penalty(np.eye(2))]), "must have 1 columns"),
        (lambda: Block("mu", [[1], [np.nan]]), "column 0 in mu is missing"),
        (lambda: Objective("NO", [1, 2, 3], [Block("mu", ONES)]), "each of mu, sigma"),
        (lambda: Objective("NO", [1, 2], [Block("mu", ONES), Block("sigma")]), "must have 2 rows"),
        (lambda: fit("NO", [1, 2], [Block("mu"), Block("sigma")]), "no coefficients to fit"),
    ],
)
def test_invalid_blocks_are_rejected(construct_invalid, message):
    with pytest.raises(NahasError, match=message):
        construct_invalid()
