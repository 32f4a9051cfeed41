"""Views of stored results: what `show` prints, the HTML report, and what `export` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, cast

import numpy as np

from nahas_core.config.atomic_write import write_atomically
from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.records import Record
from nahas_core.contracts.timestamps import convert_to_datetime_index
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.results import Evaluation
from nahas_core.pipeline.results import RunResult, ScoredResult
from nahas_core.reporting import tables
from nahas_core.reporting.charts import Chart, build_forecast_charts, build_learning_chart
from nahas_core.reporting.distribution import build_distribution_charts, build_distribution_tables
from nahas_core.reporting.formatting import (
    DISTRIBUTION_VERDICT_TITLES,
    TextTable,
    describe_quality,
    format_fixed,
    format_p_value,
)
from nahas_core.reporting.html import render_template
from nahas_core.reporting.latex import render_latex_evaluation
from nahas_core.reporting.terminal import print_line, print_tables, print_verdict
from nahas_core.store.results import ResultStore

if TYPE_CHECKING:
    import pandas as pd

AnyResult = TypeVar("AnyResult", bound=Record)
Result = TypeVar("Result", bound=ScoredResult)


class ResultView(Protocol[AnyResult]):
    """Loads and presents the results of one `ResultType`."""

    def load_result(self, store: ResultStore, name: str) -> AnyResult:
        """Return the result that `name` identifies."""

    def attach_report(self, store: ResultStore, result: AnyResult) -> AnyResult:
        """Return `result` with the path of its HTML report, if this machine has one."""

    def print_result(self, result: AnyResult, in_full: bool) -> None:
        """Print `result`. `show` passes `in_full=True`."""

    def build_frame(self, store: ResultStore, result: AnyResult) -> "pd.DataFrame":
        """Return the table that `export` prints."""

    def render_latex(self, result: AnyResult) -> str:
        """Return the tables that `export --latex` prints."""


@dataclass(frozen=True)
class Section:
    """A titled table with an explanatory sentence."""

    title: str
    text: str
    table: TextTable
    style: str = "lead"
    """`lead` emphasizes the first row, and `sortable` lets the reader sort the rows."""


class RunView(Generic[Result]):
    """The `ResultView` of a result stored as a run. Subclasses add what is specific to a kind."""

    def build_sections(self, result: Result) -> list[Section]:
        """Return the sections that follow the verdict."""
        return []

    def build_setup_tables(self, result: Result) -> list[TextTable]:
        return []

    def build_charts(self, result: Result, test: Forecasts) -> list[Chart]:
        return build_forecast_charts(test)

    def describe_caveat(self, result: Result) -> str:
        """Return a sentence to show with the verdict, or an empty string."""
        return ""

    def get_distribution_name(self, result: Result) -> str:
        return result.setup.model

    def get_config(self, result: Result) -> dict[str, Any] | None:
        return None

    def load_result(self, store: ResultStore, name: str) -> Result:
        return cast(Result, store.load_result(name))

    def attach_report(self, store: ResultStore, result: Result) -> Result:
        path = store.get_run_report_path(result.run)
        if not path.parent.exists():  # The database is shared, and the run is on another machine.
            return result
        if not path.exists():
            html = self.render_report(result, store.load_forecasts(result.run, "test"))
            write_atomically(path, html.encode())
        return result.model_copy(update={"report": str(path)})

    def print_result(self, result: Result, in_full: bool) -> None:
        sentence = f"{result.verdict.sentence} {self.describe_caveat(result)}"
        print_verdict(result.verdict.label, sentence)
        for section in [*self.build_sections(result), *build_panel_sections(result)]:
            print_line(f"\n{section.text}")
            print_tables(section.table)
        print_tables(
            tables.build_baseline_table(result, result.setup.model),
            *tables.build_evidence_tables(result),
            *(self.build_setup_tables(result) if in_full else ()),
        )
        print_distribution(result, self.get_distribution_name(result))
        notes = [
            tables.describe_constant_output(result),
            tables.describe_network_effect(result),
            tables.describe_test_reuse(result),
            tables.describe_verdict_rule(result),
        ]
        print_line("\n".join(["", *filter(None, notes), "", f"Run     {result.run}"]))
        print_line(f"Report  {result.report or 'not on this machine'}")

    def render_report(self, result: Result, test: Forecasts) -> str:
        return render_template(
            "nahas_core.reporting", "run.html", **self.build_report_values(result, test)
        )

    def build_report_values(self, result: Result, test: Forecasts) -> dict[str, Any]:
        """Return the variables of the template run.html."""
        scores = result.distribution
        return {
            "result": result,
            "caveat": self.describe_caveat(result),
            "sections": [*self.build_sections(result), *build_panel_sections(result)],
            "charts": self.build_charts(result, test),
            "distribution_name": self.get_distribution_name(result),
            "distribution_charts": build_distribution_charts(scores, test) if scores else [],
            "setup_tables": self.build_setup_tables(result),
            "config": self.get_config(result),
        }

    def build_frame(self, store: ResultStore, result: Result) -> "pd.DataFrame":
        import pandas as pd

        test = store.load_forecasts(result.run, "test")
        origin_count, horizon = test.actual.shape
        holds_returns = test.target_kind == "returns"

        def convert_levels(levels: Floats) -> Floats:
            return (np.diff(levels, prepend=0) if holds_returns else levels).ravel()

        columns: dict[str, Any] = {
            "origin": convert_to_datetime_index(np.repeat(test.origins, horizon)),
            "time": convert_to_datetime_index(test.times.ravel()),
            "step": np.tile(np.arange(1, horizon + 1), origin_count),
            "last": np.repeat(test.last, horizon),
            "actual": convert_levels(test.actual),
            "forecast": convert_levels(test.forecast),
            "drift": convert_levels(test.baselines["drift"]),
        }
        if test.next_open is not None:
            columns["next_open"] = np.repeat(test.next_open, horizon)
        if test.is_impossible is not None and test.is_impossible.any():
            columns["impossible_bar"] = np.repeat(test.is_impossible.astype(int), horizon)
        if test.symbol_indices is not None:
            columns["symbol"] = np.repeat(np.array(test.symbols)[test.symbol_indices], horizon)
        # The quantiles of a sum of returns cannot be split into those of single bars.
        prefix = "cumulative-q" if holds_returns and horizon > 1 else "q"
        columns |= {f"{prefix}{level}": values.ravel() for level, values in test.quantiles.items()}
        if test.changes != "relative":
            columns["changes"] = "returns" if holds_returns else test.changes
        elif test.target_kind == "other":
            columns["target_kind"] = test.target_kind
        if test.pretraining_end is not None:
            columns["pretraining_overlap"] = (test.times < test.pretraining_end).ravel().astype(int)
        if result.setup.ablations:
            columns["ablations"] = "; ".join(result.setup.ablations)
        return pd.DataFrame(columns)

    def render_latex(self, result: Result) -> str:
        setup = result.setup
        period = f"{setup.test.start[:10]} to {setup.test.end[:10]}"
        caption = f"{result.data_name}, horizon {setup.horizon}, tested from {period}."
        table = tables.build_baseline_table(result, setup.model)
        return render_latex_evaluation(table, caption, result, self.get_distribution_name(result))


class TrainedRunView(RunView[RunResult]):
    def build_sections(self, result: RunResult) -> list[Section]:
        sections = []
        if result.finetune:
            scores = {"child": result.test, f"parent {result.parent}": result.finetune.parent}
            table = tables.build_score_table("Fine-tuning", scores)
            sections.append(Section("Against its parent", result.finetune.sentence, table))
        if rows := list(describe_quality(result.setup.data_quality).items()):
            sections.append(
                Section("Data quality", "The data has suspect rows.", TextTable([], rows, 2))
            )
        if symbols := result.setup.excluded_symbols:
            table = TextTable(["Excluded symbol"], [[symbol] for symbol in symbols])
            text = "These symbols have no training samples, and are in no score."
            sections.append(Section("Excluded symbols", text, table))
        return sections

    def build_setup_tables(self, result: RunResult) -> list[TextTable]:
        scores = {"training": result.train, "validation": result.validation, "test": result.test}
        return [tables.build_score_table("Split", scores), tables.build_setup_table(result)]

    def build_charts(self, result: RunResult, test: Forecasts) -> list[Chart]:
        learning_charts = [build_learning_chart(result.curve)] if result.curve.points else []
        return super().build_charts(result, test) + learning_charts

    def describe_caveat(self, result: RunResult) -> str:
        curve = result.curve
        if curve.axis == "epoch" and curve.chosen == 0 and curve.steps:
            return "No epoch improved the validation loss, so the initial weights were stored."
        is_inactive = result.network and not result.network.has_effect
        return tables.describe_network_effect(result) if is_inactive else ""

    def get_distribution_name(self, result: RunResult) -> str:
        if result.setup.calibration:
            return f"{result.setup.model} + {result.config['distribution']['method']}"
        return result.setup.model

    def get_config(self, result: RunResult) -> dict[str, Any]:
        return result.config


def build_panel_sections(evaluation: Evaluation) -> list[Section]:
    """Return the table of symbols and the cross-sectional results; nothing for a single series."""
    if not evaluation.symbols:
        return []
    text = (
        "The verdict above pools the symbols at each timestamp. Each symbol's own verdict is "
        "corrected for their number."
    )
    sections = [Section("Symbols", text, tables.build_symbol_table(evaluation.symbols), "sortable")]
    if cross_section := evaluation.cross_section:
        test = cross_section.rank_ic_test
        text = (
            f"Rank IC {format_fixed(cross_section.rank_ic, 4)} "
            f"(t = {format_fixed(test.statistic)}, one-sided p {format_p_value(test.p_value)}). "
            "The portfolio is long the symbols with the higher forecasts, and short the rest."
        )
        if cross_section.long_short:
            table = tables.build_cost_table(cross_section.long_short, "Long-short")
            sections.append(Section("Cross-section", text, table, ""))
    return sections


def print_distribution(evaluation: Evaluation, model: str) -> None:
    """Print the distribution's verdict and tables, if `evaluation` has them."""
    if scores := evaluation.distribution:
        print_line()
        print_verdict(scores.verdict.label, scores.verdict.sentence, DISTRIBUTION_VERDICT_TITLES)
        print_tables(*build_distribution_tables(scores, model))
