"""Formulas: design matrices and input validation."""

from contextlib import suppress

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

from nahas_core import NahasError
from nahas_gamlss import GAMLSS

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": rng.standard_normal(90),
        "x": rng.uniform(1, 2, 90),
        "z": rng.standard_normal(90),
        "g": rng.choice(["c", "a", "b"], 90),
        "h": rng.choice(["u", "v"], 90),
        "n": rng.integers(1, 4, 90),
    }
)
DETERMINISTIC_SETTINGS = settings(derandomize=True, deadline=None, database=None)


def build_block(terms, frame=FRAME):
    return GAMLSS(mu=f"y ~ {terms}").objective(frame).blocks[0]


@pytest.mark.parametrize(
    "terms",
    [
        "x:z + g + x",
        "g * h * x",
        "0 + g + h",
        "g / x",
        "x:g + x:h",
        "(x + z + g)**2 - x:z",
        "C(n) * g",
        "log(x) + I(x**2) + np.exp(-z / 2)",
        "scale(x) + center(z)",
    ],
)
def test_designs_match_formulaic(terms):
    expected, block = formulaic.model_matrix(terms, FRAME), build_block(terms)
    assert block.names == [name.replace("Intercept", "(Intercept)") for name in expected]
    assert_allclose(block.design, expected, atol=1e-12)


def test_interaction_without_main_effects_has_one_column_per_cell():
    design = build_block("g:h").design
    assert design.shape[1] == np.linalg.matrix_rank(design) == 6


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x^2)", FRAME.x**2),
        ("{x * z}", FRAME.x * FRAME.z),
        ("I((z > 0) & (g != 'a'))", (FRAME.z > 0) & (FRAME.g != "a")),
        ("sin(2 * np.pi * x / 1e1)", np.sin(2 * np.pi * FRAME.x / 10)),
        ("maximum(z, .5)", FRAME.z.clip(0.5)),
        ("C(h, reference='v')", FRAME.h == "u"),
        ("C(n % 2, 1)", FRAME.n == 2),
        (". - x - g - h - n", FRAME.z),
    ],
)
def test_expressions_evaluate_to_expected_columns(term, expected):
    assert_allclose(build_block(term).design[:, 1:], np.c_[expected])


def test_poly_is_orthonormal_and_reuses_training_basis():
    columns = build_block("poly(x, 3)").design[:, 1:]
    assert_allclose(columns.T @ columns, np.eye(3), atol=1e-12)
    fitted = GAMLSS(mu="y ~ poly(x, 3)").fit(FRAME).predict(FRAME[:2]).mu
    assert_allclose(fitted, np.polyval(np.polyfit(FRAME.x, FRAME.y, 3), FRAME.x[:2]))


@settings(DETERMINISTIC_SETTINGS, max_examples=60)
@given(st.text(st.sampled_from("`'\"\\ ~+.()_01{}\nx:µ%^\0"), max_size=8).filter("y".__ne__))
def test_quoted_column_name_is_never_parsed_as_syntax(name):
    quoted = "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    block = build_block(f"{quoted} + log({quoted})", pd.DataFrame({"y": FRAME.y, name: FRAME.x}))
    assert block.names == ["(Intercept)", name, f"log({name})"]
    assert_allclose(block.design[:, 1:], np.c_[FRAME.x, np.log(FRAME.x)])


@pytest.mark.parametrize("name", ["return", "Sepal.Length", "s", "log", "np", "größe", "_0_"])
def test_keyword_dotted_and_unicode_names_need_no_quotes(name):
    block = build_block(f"{name} + log({name})", FRAME.rename(columns={"x": name}))
    assert_allclose(block.design[:, 1:], np.c_[FRAME.x, np.log(FRAME.x)])


def test_column_named_like_expression_is_distinct_term():
    block = build_block("log(x) + `log(x)`", FRAME.rename(columns={"z": "log(x)"}))
    assert_allclose(block.design[:, 1:], np.c_[np.log(FRAME.x), FRAME.z])


def test_formula_is_not_executed_as_python(tmp_path):
    with pytest.raises(NahasError, match="Compute it as a column"):
        build_block(f"open({str(tmp_path / 'output')!r}, 'w')")
    assert not list(tmp_path.iterdir())


_TOKENS = "x z g n y s( C( I( log( poly( offset( ) ) ( + + - * : / ** ~ | , . ` ' { } [ 0 1 2 k= =="


@settings(DETERMINISTIC_SETTINGS, max_examples=400)
@given(st.lists(st.sampled_from([*_TOKENS.split(), " ", "'a'", "%in%", "1e999"]), max_size=7))
def test_random_formula_builds_design_or_raises_nahas_error(tokens):
    with suppress(NahasError):
        assert np.isfinite(build_block("".join(tokens)).design).all()


@pytest.mark.parametrize(
    "column",
    [
        FRAME.n.astype("Int64"),
        FRAME.n.astype(object),
        FRAME.n.astype("float32[pyarrow]"),
        FRAME.n.astype("category"),
        FRAME.n.astype(pd.CategoricalDtype([1, 2, 3, 9])),
        pd.to_datetime(FRAME.n, unit="D"),
    ],
)
def test_categories_of_any_dtype_predict_group_means(column):
    frame = FRAME.assign(n=column)
    fitted = GAMLSS(mu="y ~ C(n)").fit(frame).predict(frame[::-1][:5]).mu
    assert_allclose(fitted, FRAME.groupby("n").y.transform("mean")[fitted.index])


def replace_cell(column, value, dtype=None):
    values = FRAME[column].astype(dtype or FRAME[column].dtype)
    return FRAME.assign(**{column: values.mask(FRAME.index == 7, value)})


@pytest.mark.parametrize(
    ("model", "frame", "message"),
    [
        ({"family": "GA"}, FRAME, "'y' is outside the support of GA, which is numbers above 0"),
        ({"family": "BE", "mu": "x ~ 1"}, FRAME, "strictly between 0 and 1"),
        ({"family": "NBI", "mu": "x ~ 1"}, FRAME, "integers from 0"),
        (
            {},
            replace_cell("y", np.nan),
            "'y' is missing or infinite in 1 of 90 rows, first at row index 7",
        ),
        ({}, replace_cell("x", np.inf), "'x' is missing or infinite"),
        ({"sigma": "~ I(n > 1)"}, replace_cell("n", pd.NA, "Int64"), "'n' is missing"),
        ({"sigma": "~ g"}, replace_cell("g", None), "'g' is missing"),
        ({"sigma": "~ log(z)"}, FRAME, r"log\(z\) is undefined"),
        (
            {"sigma": "~ x + z + I(x - 3 * z)"},
            FRAME,
            r"In sigma, I\(x - 3 \* z\) is collinear with x, z",
        ),
        ({"mu": "y ~ z + x"}, FRAME.assign(x=(FRAME.z / 3).round(9)), "x is collinear with z"),
        ({}, FRAME.assign(x=4.0), r"x is collinear with \(Intercept\)"),
        ({"mu": "y ~ x + s(x)"}, FRAME, r"s\(x\)\[\d+\] is collinear with \(Intercept\), x"),
        ({"mu": "y ~ x + z + n"}, FRAME[:3], "fewer rows than coefficients"),
        ({"links": {"sigma": "identity"}}, FRAME, "identity link maps to real numbers, but sigma"),
        ({"family": "SST", "links": {"tau": "log"}}, FRAME, "only numbers above 2"),
        ({"nu": "~ x"}, FRAME, "NO has no parameter nu"),
        ({"sigma": -1}, FRAME, "numbers above 0"),
        ({"mu": "~ x"}, FRAME, "exactly one response"),
        ({"sigma": "z ~ x"}, FRAME, "exactly one response"),
        ({"mu": "y ~ xx"}, FRAME, "Did you mean x"),
        ({"mu": "g ~ x"}, FRAME, "must be numeric"),
        ({"mu": "y ~ s(x, df=3)"}, FRAME, r"as s\(x, k, period, penalty\)"),
        ({"mu": "y ~ s(x, k=2)"}, FRAME, r"k must be an integer in \[4, 200\]"),
        ({"mu": "y ~ C(x):C(z)"}, FRAME, "at most 1,000 coefficients"),
        ({}, FRAME.assign(x=pd.Timestamp(0)), "datetime or timedelta dtype"),
        ({}, FRAME.assign(y=2.0), "is 2 in every row"),
        ({}, FRAME[["y", "x", "x"]], "Several columns"),
        ({}, FRAME[:0], "no rows"),
        ({}, FRAME.to_numpy(), "must be a pandas DataFrame"),
    ],
)
def test_invalid_input_is_rejected(model, frame, message):
    with pytest.raises(NahasError, match=message):
        GAMLSS(**{"mu": "y ~ x"} | model).fit(frame)


@pytest.mark.parametrize(
    ("weights", "message"),
    [("z", "non-negative"), ([1, 2], "each of the 90 rows"), (FRAME.x[::-1], "different indexes")],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises(NahasError, match=message):
        GAMLSS(mu="y ~ x").fit(FRAME, weights)
