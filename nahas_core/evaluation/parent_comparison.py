"""The comparison of a fine-tuned model with its parent."""

from typing import Literal, Self, TypeAlias

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.records import Record, Statistic
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import compute_scores, safe_divide
from nahas_core.evaluation.results import Scores, Significance, Verdict
from nahas_core.evaluation.significance import get_significant_sign, run_diebold_mariano_test

Recommendation: TypeAlias = Literal["promote", "keep", "rollback"]

_MAX_ERROR_INCREASE = 0.05
# A relative change below this is the rounding of float32 weights.
_ROUNDING_TOLERANCE = 1e-7
_METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "return_mse": "squared error in returns",
    "crps": "CRPS",
}


class ParentComparison(Record):
    recommendation: Recommendation
    sentence: str
    parent: Scores
    """On the child's test split."""
    changes: dict[str, Statistic]
    """The child's error divided by the parent's, minus one: negative is better."""
    diebold_mariano: Significance
    diebold_mariano_crps: Significance | None

    def restrict_by_verdict(self, child_verdict: Verdict) -> Self:
        """Return this comparison, with no promotion if `child_verdict` is `suspect`."""
        if child_verdict.label != "suspect" or self.recommendation != "promote":
            return self
        sentence = (
            "Keep the parent rather than the child: the child's verdict is suspect, so its lower "
            "error is no evidence of a better model."
        )
        return self.model_copy(update={"recommendation": "keep", "sentence": sentence})


def compare_with_parent(child: Forecasts, parent: Forecasts) -> ParentComparison:
    """Recommend an action from the `child` and `parent` forecasts of the same test samples."""

    def compare_losses(child_loss: Floats, parent_loss: Floats) -> Significance:
        difference = child.average_by_origin((child_loss - parent_loss).mean(axis=1))
        if np.abs(difference).sum() <= _ROUNDING_TOLERANCE * parent_loss.mean(axis=1).sum():
            return Significance()
        return run_diebold_mariano_test(difference, child_loss.shape[1])

    child_scores, parent_scores = (compute_scores(run, run.forecast) for run in (child, parent))
    changes = {
        key: safe_divide(getattr(child_scores, key), getattr(parent_scores, key)) - 1
        for key in ("rmse", "mae", "return_mse")
    }
    tests = {"return_mse": compare_losses(child.squared_errors, parent.squared_errors)}
    if child.distribution_scores and parent.distribution_scores:
        child_crps, parent_crps = (
            run.distribution_scores["model"].crps[0] for run in (child, parent)
        )
        changes["crps"], tests["crps"] = (
            safe_divide(child_crps.mean(), parent_crps.mean()) - 1,
            compare_losses(child_crps, parent_crps),
        )

    summary = ", ".join(f"{_METRIC_NAMES[key]} {change:+z.2%}" for key, change in changes.items())
    signs = {
        _METRIC_NAMES[key]: get_significant_sign(significance)
        for key, significance in tests.items()
    }
    # The relative change of an MSE is twice that of an RMSE, so only its test applies.
    degraded_metrics = [
        _METRIC_NAMES[key]
        for key, change in changes.items()
        if change > _MAX_ERROR_INCREASE and key != "return_mse"
    ]
    recommendation: Recommendation
    if degraded_metrics:
        recommendation, reason = (
            "rollback",
            f"its {degraded_metrics[0]} is over {_MAX_ERROR_INCREASE:.0%} worse",
        )
    elif max(signs.values()) > 0:
        recommendation, reason = "rollback", "it is significantly less accurate"
    elif any(change > _ROUNDING_TOLERANCE for change in changes.values()):
        recommendation, reason = "keep", "it is slightly worse on at least one metric"
    elif child.distribution_scores and not parent.distribution_scores:
        recommendation, reason = "promote", "it is no less accurate, and adds a distribution"
    elif not any(change < -_ROUNDING_TOLERANCE for change in changes.values()):
        recommendation, reason = "keep", "its forecasts equal its parent's"
    else:
        has_same_points = changes["return_mse"] > -_ROUNDING_TOLERANCE
        subject = "its distribution alone is" if has_same_points and "crps" in changes else "it is"
        qualifier = "significantly so" if min(signs.values()) < 0 else "though not significantly"
        recommendation, reason = "promote", f"{subject} more accurate, {qualifier}"
    advice = {
        "promote": "The child can replace its parent",
        "keep": "Keep the parent rather than the child",
        "rollback": "Roll back to the parent, and do not use the child",
    }
    return ParentComparison(
        recommendation=recommendation,
        sentence=f"{advice[recommendation]}: {reason}. On {child_scores.n:,} samples that "
        f"neither was trained on: {summary}.",
        parent=parent_scores,
        changes=dict(changes),
        diebold_mariano=tests["return_mse"],
        diebold_mariano_crps=tests.get("crps"),
    )
