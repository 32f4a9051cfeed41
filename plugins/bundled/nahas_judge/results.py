"""The result of `judge`, and its view."""

from typing import Literal

from nahas_core.application import RunView, ScoredResult, ScoredSetup, Section, TextTable, Verdict
from nahas_study.api import MULTIPLE_TESTING_NOTE, LeaderboardRow, build_leaderboard_table


class JudgedSetup(ScoredSetup):
    """`model` is the judged column; of several, the best one."""

    data: str
    columns_passed_over: list[str]
    origins_left_out: int
    """Origins with an empty cell, a missing step, or no known price."""
    drift_from: Literal["file", "judged_rows"]


class JudgeResult(ScoredResult):
    """The verdict on another tool's forecasts."""

    kind: str = "judged"
    setup: JudgedSetup
    leaderboard: list[LeaderboardRow]
    verdicts: dict[str, Verdict]
    """The verdict of every forecast column, corrected for multiple testing."""

    @property
    def data_name(self) -> str:
        return self.setup.data


class JudgeView(RunView[JudgeResult]):
    def build_sections(self, result: JudgeResult) -> list[Section]:
        if len(result.leaderboard) < 2:
            return []
        table = build_leaderboard_table(result.leaderboard, result.verdicts)
        return [Section("All forecast columns", MULTIPLE_TESTING_NOTE, table)]

    def build_setup_tables(self, result: JudgeResult) -> list[TextTable]:
        setup = result.setup
        is_from_file = setup.drift_from == "file"
        fields = {
            "Forecasts": f"{setup.model} in {setup.data}",
            "Horizon": str(setup.horizon),
            "Test": f"{result.test.n:,} samples, {setup.test.start} to {setup.test.end}",
            "Columns ignored": ", ".join(setup.columns_passed_over) or "none",
            "Origins excluded": f"{setup.origins_left_out:,}",
            "Drift": "from the file" if is_from_file else "the mean return of the judged rows",
        }
        return [TextTable([], list(fields.items()), text_columns=2)]
