"""Studies and comparisons."""

STUDY_ID_PREFIX = "study-"
