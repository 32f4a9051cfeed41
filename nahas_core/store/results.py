"""Typed access to stored runs: their results, models and forecasts."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeVar

import numpy as np
from safetensors import SafetensorError

from nahas_core.contracts.arrays import Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.commands import CommandRegistry, ResultReference, get_result_id
from nahas_core.contracts.errors import NahasError
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.jobs import JobOutput
from nahas_core.pipeline.results import RunResult, ScoredResult, SplitName
from nahas_core.store.database import DatabaseError
from nahas_core.store.runs import FileContent, RunStore, ScoredSpan

Result = TypeVar("Result", bound=ScoredResult)

_logger = logging.getLogger("nahas")
_REPORT_FILENAME = "report.html"
_MODEL_FILENAME = "model.safetensors"


class _TestBars(NamedTuple):
    times: Array
    actual: Array


class ResultStore(RunStore):
    """A `RunStore` that serializes results, models and forecasts."""

    def get_run_report_path(self, run_id: str) -> Path:
        return self.get_run_directory(run_id) / _REPORT_FILENAME

    def save_job(
        self,
        output: JobOutput,
        fields: Mapping[str, Any],
        log: str,
        render_report: Callable[[RunResult, Forecasts], str] | None = None,
    ) -> RunResult:
        """Store a trained job, with `fields` set on its result, and return that result."""
        files: dict[str, FileContent] = {
            _MODEL_FILENAME: output.state.to_bytes(),
            "validation.safetensors": output.validation.to_bundle(),
        }
        if log or render_report:
            files["worker.log"] = log.encode()
        result = output.result.model_copy(update=fields)
        return self.save_result(result, output.test, files, render_report)

    def save_result(
        self,
        result: Result,
        test: Forecasts,
        files: Mapping[str, FileContent],
        render_report: Callable[[Result, Forecasts], str] | None,
    ) -> Result:
        """Store `result` as a run, and return it with `earlier_runs` and `report` set.

        Without `render_report`, the report is written on the first `show`.
        """
        result = result.model_copy(update={"earlier_runs": self.count_earlier_runs(test)})
        files = {**files, "test.safetensors": test.to_bundle()}
        if render_report:
            files[_REPORT_FILENAME] = render_report(result, test).encode()
        times, actual = test.times.ravel(), test.actual.ravel()
        span = ScoredSpan(int(times[0]), float(actual[0]), int(times[-1]), float(actual[-1]))
        document = result.model_dump(mode="json", exclude={"report"})
        self.add_run(result.run, span, summarize_result(result), document, files)
        return result.model_copy(update={"report": str(self.get_run_report_path(result.run))})

    def count_earlier_runs(self, test: Forecasts) -> int | None:
        """Count the runs, also deleted ones, scored on any bar of `test`; None in an outage."""
        start_time, end_time = int(test.times[0, 0]), int(test.times[-1, -1])
        try:
            overlapping_runs = self.find_overlapping_runs(start_time, end_time)
        except DatabaseError:
            return None
        total_count = 0
        for span, run_count, run_id in overlapping_runs:
            # The same times may belong to another symbol, so one bar's value must match too.
            is_same_series = False
            if span.first_time >= start_time or span.last_time <= end_time:
                is_same_series = _has_bar(test, *span[:2]) or _has_bar(test, *span[2:])
            else:
                with suppress(NahasError, OSError, SafetensorError):
                    other_test = self._load_test_bars(run_id)
                    is_same_series = _has_bar(other_test, start_time, test.actual[0, 0])
            if is_same_series:
                total_count += run_count
        return total_count

    def _load_test_bars(self, run_id: str) -> Forecasts | _TestBars:
        if self.is_finished(run_id):
            return self.load_forecasts(run_id, "test")
        return _TestBars(**Bundle.from_bytes(self.get_tombstone_path(run_id).read_bytes()).arrays)

    def load_result(self, name: ResultReference) -> ScoredResult:
        """Return the result of any kind of run. `name` is an id, prefix, alias or `latest`."""
        document = self.load_document(name)
        if name == "latest" and (study := document.get("study")):
            _logger.warning("The latest run is just one job of %s, which has the verdict.", study)
        return parse_result(document)

    def resolve_selected_run(self, reference: ResultReference) -> str:
        """Return a name of the single run that `reference` stands for.

        A result that is made of runs, such as a study, stands for the one that it selects. So does
        `latest` if the latest run is part of such a result.
        """
        name = get_result_id(reference)
        if name == "latest":
            name = self.load_document(name).get("study") or name
        is_alias = self.resolve_alias(name) is not None
        if not is_alias and (owner := CommandRegistry().find_id_owner(name)) and owner.select_run:
            name = resolve_name(owner.select_run)(self, name)
        return name

    def load_trained_run(self, name: ResultReference) -> RunResult:
        """Return the run whose model `name` stands for, or raise if it has no model."""
        result = self.load_result(self.resolve_selected_run(name))
        if not isinstance(result, RunResult):
            raise NahasError(
                f"{result.run} holds {result.kind} forecasts, and has no model to use."
            )
        return result

    def load_model(self, run_id: str) -> Bundle:
        with self._parse_file(run_id, _MODEL_FILENAME) as content:
            return Bundle.from_bytes(content)

    def load_forecasts(self, run_id: str, split: SplitName) -> Forecasts:
        with self._parse_file(run_id, f"{split}.safetensors") as content:
            return Forecasts.from_bundle(Bundle.from_bytes(content))

    @contextmanager
    def _parse_file(self, run_id: str, filename: str) -> Iterator[bytes]:
        try:
            yield self.read_file(run_id, filename)
        except (SafetensorError, KeyError, ValueError):
            path = self.get_run_directory(run_id) / filename
            raise NahasError(
                f"{path} is damaged. Restore it from a copy, or train again."
            ) from None


def summarize_result(result: ScoredResult) -> dict[str, Any]:
    """Return the fields of `result` that `runs` lists."""
    setup = dict(result.setup)
    summary = {key: setup.get(key) for key in ("model", "framework", "normalizer", "horizon")}
    summary |= {"data": result.data_name, "ablations": result.setup.ablations}
    summary |= {"label": result.verdict.label, "return_r2": result.test.return_r2}
    return summary


def parse_result(document: Mapping[str, Any]) -> ScoredResult:
    """Validate an upgraded run `document` as the result class of its kind."""
    if document["kind"] == RunResult.model_fields["kind"].default:
        return RunResult.model_validate(document)
    result_type = CommandRegistry().get_result_type(document["kind"])
    record: type[ScoredResult] = resolve_name(result_type.record)
    return record.model_validate(document)


def _has_bar(test: Forecasts | _TestBars, time: float, actual: float) -> bool:
    return bool(np.isclose(test.actual[test.times == time], actual, rtol=1e-6, atol=0).any())
