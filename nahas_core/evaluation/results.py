"""Result records of an evaluation. An undefined statistic is None, never NaN."""

from typing import Literal, TypeAlias

from nahas_core.contracts.records import Record, Statistic

Label: TypeAlias = Literal["skill", "information", "worse", "no_evidence", "suspect"]
Flag: TypeAlias = Literal[
    "look_ahead", "untradeable", "suspect_bars", "first_bar_only", "pretraining_overlap"
]

#: The version of the rule that assigns labels. Version 1 had unweighted tests and no `suspect`.
RULE_VERSION = 2


class Scores(Record):
    """Errors in the target's units, over all origins and steps."""

    n: int
    mse: Statistic
    rmse: Statistic
    mae: Statistic
    mape: Statistic
    """In percent."""
    r2: Statistic
    return_mse: Statistic
    return_r2: Statistic
    """1 − Σ(r − r̂)² / Σr²: the relative reduction in squared error from the naive forecast."""


class ConstantOutputScores(Scores):
    equals_persistence: bool


class Mimicry(Record):
    return_correlation: Statistic
    directional_accuracy: Statistic
    bet_ratio: Statistic


class NetworkEffect(Record):
    has_effect: bool
    share: Statistic
    """The fraction of squared predicted returns that the network adds to the constant output."""


class Significance(Record):
    statistic: Statistic = None
    p_value: Statistic = None
    lags: int | None = None


class SignificanceTests(Record):
    diebold_mariano: Significance
    clark_west: Significance
    signal: Significance
    diebold_mariano_drift: Significance
    signal_drift: Significance
    """The timing test: the signal test on centered forecasts and returns."""
    pesaran_timmermann: Significance
    weighted_diebold_mariano: Significance
    weighted_diebold_mariano_drift: Significance
    signal_mean: Significance
    """The timing test on levels, whose benchmark is the causal mean of the level."""
    weighted_diebold_mariano_mean: Significance


class TradingResult(Record):
    """Trading the sign of the forecast. Sharpe ratios are annualized."""

    fee_bp: float
    filled_at: Literal["next_open", "last"]
    turnover: Statistic
    """Mean change of position at an origin; a reversal counts two."""
    gross_sharpe: Statistic
    net_sharpe: Statistic
    buy_and_hold_sharpe: Statistic
    break_even_fee_bp: Statistic
    break_even_fee_standard_error_bp: Statistic
    trade_count: int | None
    """The number of changes of position, the last exit included; the mean over seeds."""


class StepScores(Record):
    step: int
    rmse: Statistic
    persistence_rmse: Statistic
    return_r2: Statistic
    diebold_mariano: Significance


class Verdict(Record):
    label: Label
    copies_persistence: bool
    too_good: bool
    """Whether the forecast is so accurate that look-ahead is likely."""
    sentence: str
    detectable_correlation: float
    """The minimum return correlation detectable with 80% power at this sample size."""
    flags: list[Flag]
    """The failed checks. `first_bar_only` is a caveat, and never makes the label `suspect`."""
    rule_version: int
    """The `RULE_VERSION` that assigned `label`. A stored verdict is never recomputed."""


class VarBacktest(Record):
    """The backtest of one level of value at risk, one step ahead."""

    exceedances: float
    rate: float
    kupiec: Significance
    independence: Significance
    christoffersen: Significance
    """Conditional coverage: the joint test of `kupiec` and `independence`."""
    expected_shortfall: Statistic
    """The mean forecast shortfall over the exceedances, as a log return."""
    realized_shortfall: Statistic
    du_escanciano: Significance


class DistributionSummary(Record):
    """In log returns (differences under absolute changes), over all origins and steps."""

    crps: Statistic
    log_score: Statistic
    qlike: Statistic = None
    """The mean of log(variance) + realized variance / variance, one step ahead."""
    coverage: dict[str, float]
    """The fraction of outcomes inside each central interval."""
    pit: list[float]
    """The fraction of outcomes in each of 20 equal-width PIT bins."""
    var: dict[str, VarBacktest]


class BaselineDistributionSummary(DistributionSummary):
    crps_gain: Statistic
    """The fraction of this baseline's CRPS that the model removes."""
    diebold_mariano: Significance
    diebold_mariano_log_score: Significance


class DistributionStepScores(Record):
    step: int
    crps: Statistic
    garch_crps: Statistic
    har_crps: Statistic = None
    coverage: dict[str, float]


class DistributionVerdict(Record):
    label: Literal["skill", "suspect", "worse", "no_evidence"]
    sentence: str


class DistributionScores(DistributionSummary):
    verdict: DistributionVerdict
    baselines: dict[str, BaselineDistributionSummary]
    steps: list[DistributionStepScores]


class SymbolEvaluation(Record):
    """One symbol of a panel. Its verdict is corrected for the number of symbols."""

    verdict: Verdict
    test: Scores
    distribution: DistributionScores | None


class CrossSection(Record):
    rank_ic: Statistic
    """The mean over origins of Spearman's correlation, across symbols, of forecast and outcome."""
    rank_ic_test: Significance
    long_short: TradingResult | None


class Evaluation(Record):
    """In a panel, the tests pool the symbols at each timestamp."""

    verdict: Verdict
    test: Scores
    baselines: dict[str, ConstantOutputScores | Scores]
    network: NetworkEffect | None
    mimicry: Mimicry
    tests: SignificanceTests
    costs: TradingResult | None
    steps: list[StepScores]
    distribution: DistributionScores | None = None
    symbols: dict[str, SymbolEvaluation] | None = None
    cross_section: CrossSection | None = None
    earlier_runs: int | None = None
    """How many runs in the store had already been scored on these test bars."""
