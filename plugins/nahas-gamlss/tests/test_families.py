"""The families and links: against R, against SciPy, and through the contract suites."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from nahas_core import NahasError
from nahas_core.plugin import Registry
from nahas_gamlss import GAMLSS, find_family, find_link
from nahas_gamlss.families.symmetric import Logistic
from nahas_gamlss.links import Logit
from nahas_gamlss.testing import FamilySuite, LinkSuite

REFERENCE_DIRECTORY = Path(__file__).parent / "reference"
REFERENCE_FITS = json.loads((REFERENCE_DIRECTORY / "gamlss_fits.json").read_text())
PARAMETER_EXAMPLES = {
    "NO": [(0.3, 1.7), (-40, 0.1)],
    "LO": [(0.3, 1.6), (5, 30)],
    "TF": [(0.3, 1.7, 3.7), (0, 1, 0.9)],
    "PE": [(0.3, 1.6, 1.5), (0, 1, 4)],
    "JSU": [(0.3, 1.7, -0.75, 1.4), (0, 1, 0.4, 0.9)],
    "SST": [(0.3, 1.5, 0.67, 4.2), (0, 1, 1.8, 3)],
    "SHASHo": [(0.3, 1.8, 0.4, 0.76), (0, 1, -0.8, 1.2)],
    "LOGNO": [(0.3, 0.6), (-2, 1.5)],
    "GA": [(2.3, 0.57), (10, 0.1)],
    "BE": [(0.32, 0.4), (0.1, 0.1)],
    "NBI": [(4.4, 0.62), (300, 0.02)],
}


@pytest.mark.parametrize("name", REFERENCE_FITS)
class TestEveryFamily(FamilySuite):
    @pytest.fixture(autouse=True)
    def component_under_test(self, name):
        self.family, self.examples = name, PARAMETER_EXAMPLES[name]

    def test_density_cdf_and_quantiles_match_r(self, name):
        family = find_family(name)
        table = pd.read_csv(REFERENCE_DIRECTORY / "distributions.csv").query("family == @name")
        theta = [table[parameter.name].to_numpy() for parameter in family.parameters]
        y, tolerances = table["quantile"].to_numpy(), {"rtol": 0, "atol": 1e-8}
        assert len(y) == 7
        assert_allclose(family.log_density(y, *theta), table["logpdf"], **tolerances)
        assert_allclose(family.cdf(y, *theta), table["cdf"], **tolerances)
        assert_allclose(family.quantile(table["p"].to_numpy(), *theta), y, **tolerances)

    def test_fit_matches_r(self, name):
        frame = pd.read_csv(REFERENCE_DIRECTORY / "gamlss_data.csv")
        reference_fit = REFERENCE_FITS[name]
        result = GAMLSS(family=name, mu=f"{name} ~ x1 + x2", sigma="~ x1").fit(frame)
        assert {parameter: link.name for parameter, link in result.links.items()} == reference_fit[
            "links"
        ]
        assert result.deviance == pytest.approx(reference_fit["deviance"], abs=1e-3)
        assert result.aic == pytest.approx(reference_fit["aic"], abs=1e-3)
        for parameter, expected in reference_fit["coefficients"].items():
            assert list(result.coefficients[parameter].index) == list(expected)
            assert dict(result.coefficients[parameter]) == pytest.approx(expected, abs=1e-3)


class TestEveryLink(LinkSuite):
    @pytest.fixture(autouse=True, params=list(Registry().get_components("link")))
    def component_under_test(self, request):
        self.link = request.param


def test_suites_detect_wrong_derivatives():
    class WrongFamily(Logistic):
        def standard_scores(self, z):
            return [-np.tanh(z / 2.01)]

    class WrongLink(Logit):
        def slopes(self, predictor, parameter):
            return super().slopes(predictor, parameter)[0], 0.0

    family_suite, link_suite = FamilySuite(), LinkSuite()
    family_suite.family, family_suite.examples = WrongFamily(), [(0, 1)]
    link_suite.link = WrongLink()
    with pytest.raises(AssertionError):
        family_suite.test_gradient_matches_finite_differences()
    with pytest.raises(AssertionError):
        link_suite.test_derivatives_match_finite_differences()


@pytest.mark.parametrize(
    ("name", "theta", "expected"),
    [
        ("TF", (0, 1, 1e12), stats.norm.logpdf),
        ("TF", (0, 1, 80), stats.t(80).logpdf),
        ("SST", (0, 1, 1, 1e12), stats.norm.logpdf),
        ("NBI", (3, 1e-12), stats.poisson(3).logpmf),
    ],
)
def test_densities_stay_accurate_near_their_limits(name, theta, expected):
    y = np.arange(6.0)
    assert_allclose(find_family(name).log_density(y, *theta), expected(y), atol=1e-9)


def test_lookup_is_case_insensitive_and_suggests_similar_names():
    assert find_family("shasho").name == "SHASHo"
    assert find_link("LOG").name == "log"
    with pytest.raises(NahasError, match="Did you mean NBI"):
        find_family("NB")


def run_python(code, **options):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, text=True, **options)


def test_registration_and_array_api_defer_expensive_imports():
    code = """
import sys, nahas_gamlss
expensive_modules = {"scipy", "scipy.stats", "pandas", "formulaic", "plotly"}
print(*expensive_modules & set(sys.modules), end="|")
nahas_gamlss.fit("TF", [1, 2, 4], [nahas_gamlss.Block("mu", [[1]] * 3), nahas_gamlss.Block("sigma"),
    nahas_gamlss.Block("nu")])
print(*expensive_modules & set(sys.modules), end="")
"""
    assert run_python(code) == "|scipy"


def test_third_party_package_registers_family_and_link(tmp_path):
    (tmp_path / "extra-1.dist-info").mkdir()
    (tmp_path / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (tmp_path / "extra-1.dist-info/entry_points.txt").write_text("[nahas]\nextra = extra\n")
    (tmp_path / "extra.py").write_text("""
from nahas_core.plugin import Component, hookimpl
from nahas_gamlss import Domain
from nahas_gamlss.families.symmetric import Normal
from nahas_gamlss.links import Log
class Gauss(Normal): name = "Gauss"
class Above3(Log): name, domain = "above3", Domain(3)
@hookimpl
def nahas_families(): return [Component("Gauss", Gauss)]
@hookimpl
def nahas_links(): return [Component("above3", Above3)]
""")
    code = """
import pandas, nahas_gamlss as gamlss
frame = pandas.DataFrame({"y": [-5.0, 5.0]})
gamlss.GAMLSS("gauss", mu="y ~ 1", links={"sigma": "above3"}).fit(frame).save("model")
print(gamlss.Result.load("model").coefficients["sigma"].item())
"""
    assert float(run_python(code, cwd=tmp_path)) == pytest.approx(np.log(5 - 3), abs=1e-3)
