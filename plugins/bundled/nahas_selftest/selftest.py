"""The `selftest` command."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, get_args

from nahas_core.application import Label, Overrides, Workspace, show_progress
from nahas_core.plugin import NahasError
from nahas_selftest.error_rate_report import render_selftest_report
from nahas_selftest.error_rates import SIGNAL_LIMIT, CaseResult, Rate, SelfTestResult
from nahas_selftest.replication import Case, request_replications
from nahas_study.api import ResourceRequest, ScheduledTask, open_scheduler

_DEFAULT_BAR_COUNT, _LONG_BAR_COUNT, _BATCH_SIZE = 6_000, 58_500, 10
# Market and forecaster names are hashed into the seeds, so renaming one changes the results.
_MARKETS: dict[str, dict[str, Any]] = {
    "random walk": {"process": "random_walk"},
    "garch": {"process": "garch"},
    "drift": {"process": "random_walk", "drift": 0.0003},
    "drift change": {"process": "drift_change"},
    "bid-ask bounce": {"process": "bid_ask_bounce"},
    "averaged prices": {"process": "averaged_prices"},
    "bad ticks": {"process": "bad_ticks"},
    "skew": {"process": "skew"},
    "jumps": {"process": "jumps"},
    "random signs": {"process": "random_signs"},
}
_RIDGE = {"model.name": "ridge", "data.columns": ["close"]}
_NULL_FORECASTER = {"model.name": "null_forecaster", "data.columns": ["close"]}
_FORECASTERS: dict[str, list[dict[str, Any]]] = {
    "ridge": [_RIDGE],
    "momentum": [{**_NULL_FORECASTER, "model.rule": "momentum"}],
    "reversal": [{**_NULL_FORECASTER, "model.rule": "reversal"}],
    "pull to the mean": [{**_NULL_FORECASTER, "model.rule": "mean", "model.lookback": 95}],
    "constant": [{**_NULL_FORECASTER, "model.rule": "constant", "model.strength": 0.0003}],
    "best of 20": [
        *(
            {**_RIDGE, "window.size": size, "model.penalty": penalty}
            for size in (4, 8, 16, 32)
            for penalty in (1, 30)
        ),
        *(
            {
                **_NULL_FORECASTER,
                "model.rule": rule,
                "model.lookback": lookback,
                "model.strength": 0.02,
            }
            for rule in ("momentum", "reversal", "mean")
            for lookback in (3, 12, 48, 95)
        ),
    ],
    "ridge, five channels": [{"model.name": "ridge"}],
    "true coefficient": [{**_NULL_FORECASTER, "model.rule": "momentum", "model.lookback": 1}],
}
_NULL_CASE_FORECASTERS = ("ridge", "momentum", "reversal", "pull to the mean", "constant")
_STUDY_MARKETS = ("random walk", "garch", "drift")
_SIGNAL_PROCESSES = {"signal": "ar1", "garch signal": "garch_signal"}


@dataclass(frozen=True)
class _CaseDesign:
    market: str
    forecaster: str
    horizon: int = 1
    bars: int = _DEFAULT_BAR_COUNT
    correlation: float = 0.0

    @property
    def name(self) -> str:
        market = f"{self.market} {self.correlation:g}" if self.correlation else self.market
        return f"{market}, {self.bars} bars, horizon {self.horizon}, {self.forecaster}"

    @property
    def case(self) -> Case:
        market = _MARKETS.get(self.market) or {
            "process": _SIGNAL_PROCESSES[self.market],
            "phi": self.correlation,
        }
        common_settings: dict[str, float] = {"window.horizon": self.horizon, "split.folds": 2}
        if self.forecaster == "true coefficient":
            common_settings["model.strength"] = self.correlation
        settings = [
            configuration | common_settings for configuration in _FORECASTERS[self.forecaster]
        ]
        return Case({**market, "bars": self.bars}, settings)


def _iterate_designs() -> Iterator[_CaseDesign]:
    for market in _MARKETS:
        for horizon in (1, 24):
            for forecaster in _NULL_CASE_FORECASTERS:
                yield _CaseDesign(market, forecaster, horizon)
            if market in _STUDY_MARKETS:
                yield _CaseDesign(market, "best of 20", horizon)
    for correlation in (0.05, 0.1, 0.15, 0.2):
        yield _CaseDesign("signal", "ridge", correlation=correlation)
    for forecaster in ("true coefficient", "ridge"):
        for correlation in (0.02, 0.03, 0.05):
            yield _CaseDesign("garch signal", forecaster, 1, _LONG_BAR_COUNT, correlation)
    yield _CaseDesign("signal", "ridge", 1, _LONG_BAR_COUNT, 0.05)
    yield _CaseDesign("signal", "ridge, five channels", 1, _LONG_BAR_COUNT, 0.05)


def selftest(
    settings: Overrides = None,
    *,
    replications: int = 100,
    only: str | None = None,
    seed: int = 0,
    progress: bool = False,
) -> SelfTestResult:
    """Run the pipeline on simulated markets, and count each verdict label. No run is stored.

    `settings` accepts only `study` keys, which configure the workers. `replications` is the number
    of markets per case. `only` filters cases by a substring of the name. `seed` determines the
    markets. `progress` displays progress.
    """
    workspace = Workspace()
    config, _ = workspace.load_config(None, settings)
    if config.model_fields_set - {"study"}:
        raise NahasError("The self-test's cases are fixed. Only study keys can be set.")
    designs = [design for design in _iterate_designs() if (only or "") in design.name]
    if replications < 1:
        raise NahasError(f"replications must be at least 1; got {replications}.")
    if not designs:
        raise NahasError(
            f"No case has {only!r} in its name. Try 'garch', 'horizon 24' or 'signal'."
        )
    labels: dict[_CaseDesign, list[str]] = {design: [] for design in designs}

    def iterate_tasks() -> Iterator[ScheduledTask[_CaseDesign, list[str]]]:
        # Interleave the cases, so that the throughput so far estimates the remaining time.
        for start_index in range(0, replications, _BATCH_SIZE):
            for design in designs:
                base_seed = (seed << 64) + (zlib.crc32(design.name.encode()) << 32)
                seeds = range(
                    base_seed + start_index,
                    base_seed + min(start_index + _BATCH_SIZE, replications),
                )
                function = partial(request_replications, design.case, seeds)
                yield ScheduledTask(design, function, ResourceRequest())

    with (
        open_scheduler(workspace, config.study) as scheduler,
        show_progress(progress) as report_progress,
    ):
        for design, outcome in scheduler.run_tasks(iterate_tasks()):
            if isinstance(outcome, NahasError):
                raise outcome
            labels[design] += outcome
            report_progress("Markets", sum(map(len, labels.values())), replications * len(designs))

    label_groups = {label: [label] for label in get_args(Label)}
    label_groups["skill_or_information"] = ["skill", "information"]
    cases = [
        CaseResult(
            name=design.name,
            replications=replications,
            rates={
                name: Rate.from_labels(group, case_labels) for name, group in label_groups.items()
            },
            **asdict(design),
        )
        for design, case_labels in labels.items()
    ]
    failed_cases = [case.name for case in cases if case.exceeds_limits]
    limit = f"{SIGNAL_LIMIT:.0%} for skill or information"
    sentence = f"No case without signal is shown to exceed the limit of {limit}."
    if failed_cases:
        sentence = (
            f"False positive rates exceed the limit of {limit} in: {'; '.join(failed_cases)}."
        )
    result = SelfTestResult(ok=not failed_cases, sentence=sentence, seed=seed, cases=cases)
    path = workspace.store.write_report("selftest", render_selftest_report(result))
    return result.model_copy(update={"report": path})
