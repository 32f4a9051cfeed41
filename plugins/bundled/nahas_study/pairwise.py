"""Tests of every candidate against a named benchmark."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nahas_core.application import Forecasts, run_diebold_mariano_test, safe_divide
from nahas_core.plugin import Floats, NahasError, suggest_name
from nahas_study.leaderboard import Comparison, PairwiseTest
from nahas_study.multiple_testing import adjust_p_values, extend_horizon
from nahas_study.selection import (
    ForecastLoader,
    Metric,
    compute_validation_scores,
    find_test_keys,
    select_candidates,
)

_LEVEL = 0.05
# A relative loss difference below this is rounding error between identical forecasts.
_NEGLIGIBLE_DIFFERENCE = 1e-6


def match_benchmark(benchmark: str, model_names: Mapping[str, str]) -> list[str]:
    """Return the candidates that `benchmark` names; `model_names` has each one's `model.name`."""
    if benchmark in model_names:
        return [benchmark]
    # A model's label precedes the other grid parameters in a candidate's name.
    labeled = [name for name in model_names if name.startswith(f"{benchmark}, ")]
    return labeled or [name for name, model_name in model_names.items() if model_name == benchmark]


def check_benchmark(benchmark: str, model_names: Mapping[str, str]) -> None:
    """Raise unless `benchmark` names some, but not all, of the candidates in `model_names`."""
    matches = match_benchmark(benchmark, model_names)
    if not matches:
        hint = suggest_name(benchmark, dict.fromkeys([*model_names.values(), *model_names]))
        raise NahasError(
            f"study.benchmark must be a candidate's name or model.name; got {benchmark!r}. {hint}"
        )
    if len(matches) == len(model_names):
        raise NahasError(
            f"study.benchmark {benchmark!r} matches every candidate, which leaves none to test. "
            f"Add another model, or name one candidate, such as {matches[0]!r}."
        )


def add_pairwise_tests(
    comparisons: Sequence[Comparison], benchmark: str, load_split: ForecastLoader, metric: Metric
) -> list[Comparison]:
    """Return `comparisons` with `pairwise` set. Each loss is one family of tests over them all."""
    groups = [list(_test_candidates(item, benchmark, load_split, metric)) for item in comparisons]
    tests = [test for group in groups for test in group]
    corrected_tests = list(tests)
    for loss in {test.loss for test in tests}:
        p_values = {
            index: test.p_value
            for index, test in enumerate(tests)
            if test.loss == loss and test.p_value is not None
        }
        for index, p_value in zip(p_values, adjust_p_values([*p_values.values()]), strict=True):
            direction = "better" if (tests[index].statistic or 0) < 0 else "worse"
            outcome = direction if p_value < _LEVEL else "no_evidence"
            corrected_tests[index] = tests[index].model_copy(
                update={"adjusted_p_value": p_value, "outcome": outcome}
            )
    iterator = iter(corrected_tests)
    return [
        comparison.model_copy(update={"pairwise": [next(iterator) for _ in group]})
        for comparison, group in zip(comparisons, groups, strict=True)
    ]


def _test_candidates(
    comparison: Comparison, benchmark: str, load_split: ForecastLoader, metric: Metric
) -> Iterator[PairwiseTest]:
    """Yield the uncorrected tests of `comparison`; none if the benchmark has not finished."""
    matches = match_benchmark(benchmark, comparison.get_model_names())
    candidates = comparison.restore_candidates()
    benchmarks = [candidate for candidate in candidates if candidate.name in matches]
    if not benchmarks:
        return
    # Several configurations of the benchmark model are tuned as the study's own selection is.
    indices = select_candidates(compute_validation_scores(benchmarks, load_split, metric), metric)
    keys = find_test_keys(candidates, load_split)
    benchmark_forecasts = Forecasts.concatenate_folds(
        [
            benchmarks[index or 0].load_forecasts(load_split, fold, "test", keys[fold])
            for fold, index in enumerate(indices)
        ]
    )
    benchmark_losses = _compute_losses(benchmark_forecasts)
    for candidate in candidates:
        if candidate.name in matches:
            continue
        forecasts = candidate.load_test_forecasts(load_split, keys)
        losses = _compute_losses(forecasts)
        for name in filter(benchmark_losses.__contains__, losses):
            statistic, p_value = compare_losses(
                losses[name], benchmark_losses[name], benchmark_forecasts.actual.shape[1]
            )
            winner = forecasts if (statistic or 0) < 0 else benchmark_forecasts
            if winner.overlaps_pretraining:  # It may have memorized the test bars.
                p_value = None
            yield PairwiseTest(
                comparison=comparison.name,
                name=candidate.name,
                benchmark=benchmark,
                loss=name,
                gain=1 - safe_divide(losses[name].sum(), benchmark_losses[name].sum()),
                statistic=statistic,
                p_value=p_value,
            )


def _compute_losses(forecasts: Forecasts) -> dict[str, Floats]:
    """Return each [origin] loss of `forecasts`, averaged over seeds, steps and symbols."""
    losses = {"squared_error": forecasts.squared_errors.mean(axis=1)}
    if "model" in forecasts.distribution_scores:
        losses["crps"] = forecasts.distribution_scores["model"].crps.mean(axis=(0, 2))
    return {name: forecasts.average_by_origin(values) for name, values in losses.items()}


def compare_losses(
    loss: Floats, benchmark_loss: Floats, horizon: int
) -> tuple[float | None, float | None]:
    """Return the Diebold-Mariano statistic and two-sided p-value; None for equal losses."""
    difference = loss - benchmark_loss
    if np.abs(difference).sum() <= _NEGLIGIBLE_DIFFERENCE * benchmark_loss.sum():
        return None, None
    test = run_diebold_mariano_test(difference, extend_horizon(horizon))
    return test.statistic, test.p_value
