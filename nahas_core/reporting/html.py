"""Render a Jinja template to one self-contained HTML page."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nahas_core.reporting import distribution as distribution_tables, tables
from nahas_core.reporting.formatting import DISTRIBUTION_VERDICT_TITLES, VERDICT_TITLES

if TYPE_CHECKING:
    import jinja2


@cache
def _get_environment(packages: tuple[str, ...]) -> "jinja2.Environment":
    import jinja2

    loaders = [jinja2.PackageLoader(name) for name in (*packages, "nahas_core.reporting")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    script_path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    environment.globals |= {
        "tables": tables,
        "distribution_tables": distribution_tables,
        "verdict_titles": VERDICT_TITLES,
        "distribution_verdict_titles": DISTRIBUTION_VERDICT_TITLES,
        "plotly": Path(str(script_path)).read_text("utf-8"),
    }
    return environment


def render_template(package: str | tuple[str, ...], template: str, /, **values: Any) -> str:
    """Render `template` from the `templates` directory of `package`, or the first of several.

    It can extend the core's page.html and import the macros of macros.html.
    """
    packages = (package,) if isinstance(package, str) else package
    return _get_environment(packages).get_template(template).render(values)
