"""The interface of `nahas_figures` for other plugins. All other modules are internal."""

from nahas_figures.drawing import draw_equity
from nahas_figures.notebook import render_summary

__all__ = ["draw_equity", "render_summary"]
