"""LaTeX tables, which require the booktabs package."""

import re
from collections.abc import Iterable

from nahas_core.evaluation.results import Evaluation
from nahas_core.reporting import tables
from nahas_core.reporting.distribution import build_distribution_tables
from nahas_core.reporting.formatting import TextTable

_MAX_HEADER_LINE_LENGTH = 12
# Scales a table down to the line width, if the document loads graphicx.
_FIT_TO_LINE_WIDTH = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\usebox0"
)
_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
        # After a row separator, LaTeX would parse these as its arguments.
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        "²": "$^2$",
        "±": r"$\pm$",
        "–": "--",
        "“": "``",
        "”": "''",
    }
)


def _format_header(text: str, alignment: str) -> str:
    """Escape a column header, and wrap it because the cells below are short."""
    lines = [""]
    for word in re.split(r"(?<=[ ._])", text):
        if lines[-1] and len(lines[-1] + word) > _MAX_HEADER_LINE_LENGTH:
            lines.append("")
        lines[-1] += word
    escaped = r"\\".join(line.strip().translate(_ESCAPES) for line in lines)
    return rf"\shortstack[{alignment}]{{{escaped}}}" if len(lines) > 1 else escaped


def _format_cell(text: str, alignment: str) -> str:
    if alignment == "l":
        return text.translate(_ESCAPES)
    number = re.sub("^-(?!-)", "$-$", text.translate(_ESCAPES))
    return re.sub(r"e([-+]\d+)$", lambda match: rf"$\times 10^{{{int(match[1])}}}$", number)


def _format_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def render_latex_table(table: TextTable, caption: str) -> str:
    """Return `table` as a float environment. All text is escaped."""
    alignments = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption.strip().translate(_ESCAPES)}}}\smallskip",
            r"\sbox0{%",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            _format_row(map(_format_header, table.header, alignments)),
            r"\midrule",
            *(_format_row(map(_format_cell, row, alignments)) for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}}%",
            _FIT_TO_LINE_WIDTH,
            r"\end{table}",
        ]
    )


def render_latex_evaluation(
    table: TextTable, caption: str, evaluation: Evaluation | None, model: str
) -> str:
    """Return `table`, captioned with the verdict, and the distribution tables of `model`."""
    if evaluation is None:
        return render_latex_table(table, caption)
    reuse_note = tables.describe_test_reuse(evaluation) if evaluation.earlier_runs else ""
    floats = [render_latex_table(table, f"{caption} {evaluation.verdict.sentence} {reuse_note}")]
    if scores := evaluation.distribution:
        captions = (
            f"In log returns; DM is the Diebold-Mariano statistic. {scores.verdict.sentence}",
            "The fraction of outcomes inside each central prediction interval.",
            "Value at risk and expected shortfall, one step ahead.",
        )
        floats += map(render_latex_table, build_distribution_tables(scores, model), captions)
    return "\n\n".join(floats)
