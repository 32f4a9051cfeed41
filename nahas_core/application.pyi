"""The API for command plugins. `nahas_core.plugin` has the value types that it exchanges."""

# Registration and the command line. These import neither NumPy nor pydantic.
from .cli.options import (
    DataOption as DataOption,
    InputArgument as InputArgument,
    JsonOption as JsonOption,
    ModelOption as ModelOption,
    RunArgument as RunArgument,
    SetOption as SetOption,
    parse_overrides as parse_overrides,
    print_frame as print_frame,
    print_json as print_json,
    print_result as print_result,
)
from .contracts.commands import (
    Command as Command,
    CommandRegistry as CommandRegistry,
    ResultReference as ResultReference,
    ResultType as ResultType,
    call_command as call_command,
    get_result_id as get_result_id,
)
from .contracts.discovery import hookimpl as hookimpl
from .contracts.errors import (
    NahasError as NahasError,
    NotFoundError as NotFoundError,
    suggest_name as suggest_name,
)

# isort: split
# Configs, data and workers: start from `Workspace`.
from .config.labels import (
    compute_digest as compute_digest,
    describe_data_source as describe_data_source,
    format_parameters as format_parameters,
    format_value as format_value,
)
from .config.loader import Frame as Frame, Input as Input, Overrides as Overrides
from .config.resolution import FRAMEWORK_PLUGINS as FRAMEWORK_PLUGINS
from .config.settings import (
    Config as Config,
    CostSettings as CostSettings,
    DataSettings as DataSettings,
    Settings as Settings,
)
from .config.study import SearchRange as SearchRange, StudySettings as StudySettings
from .config.tree import (
    flatten_config as flatten_config,
    merge_config as merge_config,
    resolve_paths as resolve_paths,
)
from .config.validation import validate_table as validate_table
from .contracts.registry import MODEL_KINDS as MODEL_KINDS
from .data.closed_bars import select_closed_bars as select_closed_bars
from .data.folds import Fold as Fold, create_folds as create_folds
from .data.quality import check_quality as check_quality
from .data.simulated import (
    SimulatedOptions as SimulatedOptions,
    compute_expected_returns as compute_expected_returns,
    simulate_market as simulate_market,
)
from .data.splits import MIN_SAMPLES as MIN_SAMPLES, find_split_times as find_split_times
from .data.targets import (
    check_single_bar_returns as check_single_bar_returns,
    has_activity_name as has_activity_name,
)
from .pipeline.checks import JobCheck as JobCheck
from .pipeline.compatibility import SHAPING_DATA_KEYS as SHAPING_DATA_KEYS
from .pipeline.fitted_job import FittedJob as FittedJob
from .pipeline.jobs import Job as Job, JobOutput as JobOutput
from .pipeline.panel import create_forecast_jobs as create_forecast_jobs
from .pipeline.streaming import (
    OriginForecast as OriginForecast,
    build_row_count_error as build_row_count_error,
)
from .workers.client import OutOfMemoryError as OutOfMemoryError, WorkerClient as WorkerClient
from .workers.environments import (
    Environment as Environment,
    get_sibling_frameworks as get_sibling_frameworks,
    read_environments as read_environments,
    write_environments as write_environments,
)
from .workers.inventory import Inventory as Inventory
from .workspace import Workspace as Workspace

# isort: split
# The store. `RunStore` and `schema` import neither NumPy nor pydantic.
from .commands.show import load_result as load_result
from .contracts.clock import (
    format_wall_time as format_wall_time,
    get_current_time as get_current_time,
)
from .store import schema as schema
from .store.candles import (
    STORED_COLUMNS as STORED_COLUMNS,
    SeriesKey as SeriesKey,
    find_series as find_series,
    read_candles as read_candles,
)
from .store.database import Database as Database, DatabaseError as DatabaseError
from .store.formats import (
    FORMAT_VERSION as FORMAT_VERSION,
    check_format as check_format,
    find_result as find_result,
)
from .store.integrity import (
    DamagedRunError as DamagedRunError,
    read_run_directory as read_run_directory,
)
from .store.options import StoreOptions as StoreOptions
from .store.results import ResultStore as ResultStore
from .store.run_fields import delete_run_rows as delete_run_rows, encode_field as encode_field
from .store.runs import (
    RECORD_FILENAME as RECORD_FILENAME,
    RunStore as RunStore,
    ScoredSpan as ScoredSpan,
)
from .store.series import (
    SeriesSummary as SeriesSummary,
    delete_series as delete_series,
    import_candles as import_candles,
    list_series as list_series,
    resolve_interval as resolve_interval,
)
from .store.sources import (
    build_no_candles_error as build_no_candles_error,
    sync_candles_since as sync_candles_since,
)
from .store.sync import CandleSync as CandleSync

# isort: split
# Evaluation and results. A verdict comes only from `evaluate_forecasts` or its `Assessment`.
from .contracts.records import Record as Record, Statistic as Statistic
from .contracts.student_t import StudentTDistribution as StudentTDistribution
from .evaluation.bars import ScoredBars as ScoredBars
from .evaluation.cross_section import compute_long_short_signals as compute_long_short_signals
from .evaluation.evidence import SIGNAL_LEVEL as SIGNAL_LEVEL
from .evaluation.forecasts import Forecasts as Forecasts, TargetKind as TargetKind
from .evaluation.metrics import (
    compute_mimicry as compute_mimicry,
    compute_scores as compute_scores,
    safe_divide as safe_divide,
)
from .evaluation.probabilistic.garch import Garch as Garch, fit_garch as fit_garch
from .evaluation.probabilistic.har import SeasonalHar as SeasonalHar
from .evaluation.results import (
    DistributionScores as DistributionScores,
    Evaluation as Evaluation,
    Label as Label,
    Verdict as Verdict,
)
from .evaluation.significance import (
    compute_hac_standard_error as compute_hac_standard_error,
    run_diebold_mariano_test as run_diebold_mariano_test,
)
from .evaluation.trading import (
    compute_bars_per_year as compute_bars_per_year,
    compute_equity as compute_equity,
    compute_sign_signals as compute_sign_signals,
    evaluate_trading as evaluate_trading,
    simulate_trading as simulate_trading,
)
from .evaluation.verdict import Assessment as Assessment, evaluate_forecasts as evaluate_forecasts
from .pipeline.results import (
    Forecast as Forecast,
    Period as Period,
    PredictResult as PredictResult,
    RunResult as RunResult,
    ScoredResult as ScoredResult,
    ScoredSetup as ScoredSetup,
    Setup as Setup,
    SplitName as SplitName,
)

# isort: split
# Reporting.
from .commands.show import get_view as get_view
from .reporting.charts import (
    ACCENT_COLOR as ACCENT_COLOR,
    MODEL_COLOR as MODEL_COLOR,
    REFERENCE_COLOR as REFERENCE_COLOR,
    Chart as Chart,
    build_axes as build_axes,
    build_cumulative_loss_chart as build_cumulative_loss_chart,
    build_forecast_charts as build_forecast_charts,
    build_line_trace as build_line_trace,
    build_loss_chart as build_loss_chart,
    build_time_trace as build_time_trace,
    compute_loss_reduction as compute_loss_reduction,
)
from .reporting.delimited import iterate_csv_blocks as iterate_csv_blocks
from .reporting.distribution import (
    build_distribution_charts as build_distribution_charts,
    build_fan_chart as build_fan_chart,
)
from .reporting.formatting import (
    UNDEFINED as UNDEFINED,
    VERDICT_TITLES as VERDICT_TITLES,
    TextTable as TextTable,
    describe_quality as describe_quality,
    format_fixed as format_fixed,
    format_number as format_number,
    format_p_value as format_p_value,
    format_percent as format_percent,
)
from .reporting.html import render_template as render_template
from .reporting.latex import (
    render_latex_evaluation as render_latex_evaluation,
    render_latex_table as render_latex_table,
)
from .reporting.progress import show_progress as show_progress
from .reporting.run import (
    ResultView as ResultView,
    RunView as RunView,
    Section as Section,
    print_distribution as print_distribution,
)
from .reporting.tables import (
    build_baseline_table as build_baseline_table,
    build_forecast_table as build_forecast_table,
    describe_test_reuse as describe_test_reuse,
)
from .reporting.terminal import (
    print_line as print_line,
    print_table as print_table,
    print_tables as print_tables,
    print_verdict as print_verdict,
)
