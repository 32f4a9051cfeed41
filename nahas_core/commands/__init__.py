"""The core's commands as Python functions."""
