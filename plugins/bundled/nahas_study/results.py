"""Result types of `study` and `compare`."""

from typing import TYPE_CHECKING, Any, Literal, cast, overload

from pydantic import computed_field

from nahas_core.application import Record, Verdict, call_command
from nahas_core.plugin import NahasError
from nahas_study.leaderboard import Comparison, LeaderboardRow, Selection

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class ComparisonResult(Record):
    report: str = ""
    metric: str
    better: Literal["lower", "higher"]
    comparisons: list[Comparison]
    notes: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def leaderboard(self) -> list[LeaderboardRow]:
        return [row for comparison in self.comparisons for row in comparison.leaderboard]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def selected(self) -> list[Selection]:
        return [row for comparison in self.comparisons for row in comparison.selected]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict | None:
        """The verdict of the only comparison; None for several (see their `evaluation`)."""
        evaluation = self.comparisons[0].evaluation if len(self.comparisons) == 1 else None
        return evaluation.verdict if evaluation else None

    def _repr_html_(self) -> str:
        return cast(str, call_command("render_html", self))

    def __repr_args__(self) -> list[tuple[str, Any]]:
        labels = [item.evaluation and item.evaluation.verdict.label for item in self.comparisons]
        return [("verdicts", labels), ("candidate_count", len(self.leaderboard))]


class PlannedJob(Record):
    run: str
    name: str
    fold: int
    seed: int
    finished: bool


class JobFailure(Record):
    run: str
    name: str
    fold: int
    seed: int
    error: str


class JobCounts(Record):
    done: int
    """Jobs trained by this invocation."""
    reused: int
    failed: int
    pending: int


class StudyResult(ComparisonResult):
    kind: str = "study"
    study: str
    jobs: JobCounts
    failures: list[JobFailure]
    planned: list[PlannedJob]
    """Empty unless `dry_run` is true."""
    config: dict[str, Any]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict | None:
        """As for a comparison, but None while jobs are pending."""
        return None if self.jobs.pending else super().verdict

    def __repr_args__(self) -> list[tuple[str, Any]]:
        summary = [("jobs", self.jobs)] if self.jobs.pending else super().__repr_args__()
        return [("study", self.study), *summary]

    @overload
    def table(self, format: Literal["frame"] = "frame") -> "pd.DataFrame": ...
    @overload
    def table(self, format: Literal["csv", "latex"]) -> str: ...
    def table(self, format: str = "frame") -> "pd.DataFrame | str":
        """Return the leaderboards of all comparisons as one DataFrame, or as CSV or LaTeX text."""
        from nahas_study.frames import format_table

        return format_table(self, format)

    def forecasts(self) -> "pd.DataFrame":
        """Return the test forecasts, with one row per candidate, fold, seed, origin and step."""
        from nahas_study.frames import build_forecast_frame

        return build_forecast_frame(self)

    def plot(self, name: str, comparison: str | None = None) -> "Figure":
        """Return the Matplotlib figure `name` of `comparison`; see `nahas_core.plot`."""
        return cast("Figure", call_command("plot", self, name, comparison))

    def pairwise(self, benchmark: str | None = None) -> "pd.DataFrame":
        """Return the tests of each candidate against `benchmark`, by default `study.benchmark`."""
        from nahas_study.frames import build_pairwise_frame

        return build_pairwise_frame(self, benchmark)

    def check_complete(self) -> None:
        """Raise if jobs are pending, since the selection and its tests can still change."""
        if self.jobs.pending:
            raise NahasError(
                f"{self.study} is incomplete: {self.jobs.pending:,} jobs are pending. "
                "Run the study again to resume it."
            )
