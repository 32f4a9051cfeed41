"""Terminal output. Text is never interpreted as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from nahas_core.reporting.formatting import VERDICT_TITLES, TextTable

_VERDICT_COLORS = {
    "skill": "green",
    "information": "cyan",
    "worse": "red",
    "no_evidence": "yellow",
    "suspect": "magenta",
}


def _create_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # avoids wrapping ids and paths in piped output
    return console


def print_line(text: str = "") -> None:
    _create_console().print(text, soft_wrap=True)


def print_verdict(label: str, sentence: str, titles: dict[str, str] = VERDICT_TITLES) -> None:
    _create_console().print(
        Text.assemble((titles[label], f"bold {_VERDICT_COLORS[label]}"), "\n", sentence)
    )


def print_table(text_table: TextTable) -> None:
    table = Table(
        box=box.SIMPLE_HEAD, show_header=bool(text_table.header), pad_edge=False, show_edge=False
    )
    for index, title in enumerate(text_table.header or ("", "")):
        is_text = index < text_table.text_columns
        table.add_column(
            Text(title), justify="left" if is_text else "right", overflow="fold", no_wrap=not index
        )
    for row in text_table.rows:
        table.add_row(*map(Text, row))
    _create_console().print(table)


def print_tables(*tables: TextTable | None) -> None:
    """Print each table that has rows, after a blank line."""
    for table in tables:
        if table and table.rows:
            print_line()
            print_table(table)
