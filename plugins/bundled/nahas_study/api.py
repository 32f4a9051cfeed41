"""The interface of `nahas_study` for other plugins. All other modules are internal.

- Studies: `study`, and `defines_comparison` to classify a grid parameter.
- Selection: a `Candidate` lists run ids by fold and seed, and a loader returns a run's forecasts
  for a `SplitName`. `compute_validation_scores` scores candidates with one of `METRICS`, and
  `select_candidates` selects one per fold.
- Leaderboards: `compare_candidates` returns a `LeaderboardRow` per candidate.
- Storage: `find_studies`, `load_study_document` and `list_study_runs`.
- Presentation: `compute_comparison`, `StudyView`, and `build_report_values` for comparison.html.
- Stored studies: `iterate_test_forecasts` and `load_selected_forecasts` read the forecasts of a
  `StudyResult`'s `Comparison`, and `build_comparison_tables` formats it.
- Scheduling: `ScheduledTask` and `ResourceRequest` describe work for `open_scheduler`.
"""

from nahas_study import STUDY_ID_PREFIX
from nahas_study.command import study
from nahas_study.comparison import compute_comparison
from nahas_study.grid import defines_comparison
from nahas_study.leaderboard import Comparison, LeaderboardRow, compare_candidates
from nahas_study.multiple_testing import compute_standard_error
from nahas_study.report import build_report_values
from nahas_study.repository import StudySummary, find_studies, list_study_runs, load_study_document
from nahas_study.resources import ResourceRequest
from nahas_study.results import ComparisonResult, StudyResult
from nahas_study.scheduler import ScheduledTask, open_scheduler
from nahas_study.selection import (
    METRICS,
    Candidate,
    compute_validation_scores,
    select_candidates,
)
from nahas_study.stored import iterate_test_forecasts, load_selected_forecasts
from nahas_study.tables import (
    MULTIPLE_TESTING_NOTE,
    build_comparison_tables,
    build_leaderboard_table,
)
from nahas_study.view import StudyView

__all__ = [
    "METRICS",
    "MULTIPLE_TESTING_NOTE",
    "STUDY_ID_PREFIX",
    "Candidate",
    "Comparison",
    "ComparisonResult",
    "LeaderboardRow",
    "ResourceRequest",
    "ScheduledTask",
    "StudyResult",
    "StudySummary",
    "StudyView",
    "build_comparison_tables",
    "build_leaderboard_table",
    "build_report_values",
    "compare_candidates",
    "compute_comparison",
    "compute_standard_error",
    "compute_validation_scores",
    "defines_comparison",
    "find_studies",
    "iterate_test_forecasts",
    "list_study_runs",
    "load_selected_forecasts",
    "load_study_document",
    "open_scheduler",
    "select_candidates",
    "study",
]
