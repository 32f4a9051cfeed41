"""A job as a list of single series. A job that is not a panel has one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nahas_core.config.resolution import ResolvedConfig
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles, Panel
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.data.dataset import Dataset
from nahas_core.data.folds import Fold, NotListedError, create_folds
from nahas_core.data.splits import Splits, find_split_times
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.preparation import prepare_job


@dataclass(frozen=True)
class Member:
    """One series of a job, prepared for fitting."""

    symbol: str
    job: Job
    resolved: ResolvedConfig
    dataset: Dataset
    splits: Splits


def prepare_members(job: Job, registry: Registry) -> list[Member]:
    """Prepare each series of `job`. A panel's symbols are split at the same timestamps.

    A symbol that is listed too late to have training samples is left out, as is one that the
    parent run left out.
    """
    if isinstance(job.data, Candles):
        if job.state and "symbols" in job.state.info:
            raise NahasError("The parent run is a panel. Set data.symbols to its symbols.")
        return [Member("", job, *prepare_job(job, registry))]
    if job.settings.train.online and job.settings.data.pool:
        raise NahasError(
            "train.online cannot update one model from several symbols in time order. "
            "Set data.pool=false."
        )
    fold, members = job.fold or _create_common_fold(job, job.data), []
    for symbol, candles in job.data.members.items():
        state = job.state and get_member_state(job.state, symbol)
        if job.state and not state:
            if job.parent and symbol in (job.parent.config["data"]["symbols"] or ()):
                continue
            raise NahasError(f"The parent run has no model of {symbol}. Omit it from data.symbols.")
        member_job = replace(job, data=candles, fold=fold, state=state, is_panel_member=True)
        try:
            members.append(Member(symbol, member_job, *prepare_job(member_job, registry)))
        except NotListedError:
            continue
        except NahasError as error:
            raise NahasError(f"{symbol}: {error}") from None
    if not any(len(member.splits.test) for member in members):
        raise NahasError(
            "No symbol has samples in all of the training, validation and test splits. "
            "Use more data, or a smaller window.size."
        )
    for member in members[1:]:
        _check_same_task(members[0], member)
    return members


def _create_common_fold(job: Job, panel: Panel) -> Fold:
    times, window = panel.times, job.settings.window
    seen_until = None
    if job.parent and job.is_finetune:
        seen_until = parse_timestamp(job.parent.setup.seen_until)
        seen_index = np.searchsorted(times, seen_until)
        times = times[max(0, int(seen_index) - window.size + 1) :]
    split = job.settings.split.model_copy(update={"folds": 1, "test_size": None})
    return create_folds(
        times, split, window.horizon, find_split_times(panel, job.settings, seen_until)
    )[0]


def _check_same_task(reference: Member, member: Member) -> None:
    def describe_member(item: Member) -> str:
        channels = ", ".join(channel.name for channel in item.dataset.task.channels)
        return f"{item.splits.interval} bars of {channels}"

    if describe_member(reference) != describe_member(member):
        raise NahasError(
            f"{reference.symbol} has {describe_member(reference)}, and {member.symbol} has "
            f"{describe_member(member)}. Give all symbols one interval, and set data.columns."
        )


def combine_forecasts(job: Job, forecasts: Mapping[str, Forecasts]) -> Forecasts:
    """Combine `forecasts`, by `Member.symbol`, into those of `job`."""
    if isinstance(job.data, Candles):
        return forecasts[""]
    return Forecasts.stack_symbols(forecasts, list(job.data.members))


def combine_states(job: Job, symbols: Sequence[str], states: Iterator[Bundle]) -> Bundle:
    """Combine the members' `states`. Arrays equal to the first member's are stored only once."""
    first_state = next(states)
    if isinstance(job.data, Candles):
        return first_state
    parts, shared_keys = {"0": first_state}, [list[str]()]
    for index, state in enumerate(states, start=1):
        shared_keys.append(
            [
                key
                for key, array in state.arrays.items()
                if key in first_state.arrays and np.array_equal(array, first_state.arrays[key])
            ]
        )
        own_arrays = {key: state.arrays[key] for key in state.arrays.keys() - set(shared_keys[-1])}
        parts[str(index)] = Bundle(own_arrays, state.info)
    return Bundle(info={"symbols": list(symbols), "shared": shared_keys}).with_parts(**parts)


def get_member_state(state: Bundle, symbol: str) -> Bundle | None:
    """Return the state of `symbol` in a result of `combine_states`, or None if it has none."""
    if symbol not in state.info.get("symbols", ()):
        return None
    index = state.info["symbols"].index(symbol)
    first_arrays, own_state = state.get_part("0").arrays, state.get_part(str(index))
    shared_arrays = {key: first_arrays[key] for key in state.info["shared"][index]}
    return Bundle({**shared_arrays, **own_state.arrays}, own_state.info)


def create_forecast_jobs(job: Job) -> dict[str, Job]:
    """Return a single-series job for each symbol that the trained model of `job` can forecast."""
    assert job.state is not None and job.parent is not None
    if isinstance(job.data, Candles) or "symbols" not in job.state.info:
        if isinstance(job.data, Panel) or "symbols" in job.state.info:
            kind = "a panel" if "symbols" in job.state.info else "a single series"
            raise NahasError(f"Run {job.parent.run} was trained on {kind}. Check data.symbols.")
        return {job.data.symbol or "": job}
    jobs, parent = {}, job.parent.model_copy(update={"symbols": None})
    for symbol, candles in job.data.members.items():
        state = get_member_state(job.state, symbol)
        if state or job.parent.setup.pooled:
            jobs[symbol] = replace(
                job,
                data=candles,
                parent=parent,
                state=state or job.state.get_part("0"),
                is_new_symbol=not state,
            )
        elif symbol not in job.parent.config["data"]["symbols"]:
            raise NahasError(
                f"Run {job.parent.run} has one model for each symbol, and none for {symbol}. Only "
                "a pooled model can forecast a new symbol."
            )
    return jobs
