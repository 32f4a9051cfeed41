"""What the pages share: the store, URLs, paging, and HTML and CSV responses."""

import re
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

import pandas as pd
from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from nahas_core.application import (
    ResultStore,
    format_number,
    format_percent,
    iterate_csv_blocks,
    render_template,
)

PAGE_SIZE = 50
# The dashboard's page.html replaces the reports' layout, so their templates render inside it.
_TEMPLATE_PACKAGES = "nahas_dashboard", "nahas_study"


async def _get_store(request: Request) -> ResultStore:
    store: ResultStore = request.app.state.store
    return store


Store = Annotated[ResultStore, Depends(_get_store)]
Format = Annotated[Literal["html", "csv"], Query(alias="format")]
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]


def render_page(
    request: Request, template: str, section: str, title: str, /, **values: Any
) -> HTMLResponse:
    """Render `template` in the layout, with the navigation item `section` marked as current."""

    def build_url(*segments: str, **query: Any) -> str:
        path = "/".join(quote(segment, safe="") for segment in segments)
        query_text = urlencode({key: value for key, value in query.items() if value}, doseq=True)
        return f"{request.scope['root_path']}/{path}{'?' if query_text else ''}{query_text}"

    def replace_query(**changes: Any) -> str:
        query = {key: request.query_params.getlist(key) for key in request.query_params} | changes
        return "?" + urlencode({key: value for key, value in query.items() if value}, doseq=True)

    shared_values = {
        "current_section": section,
        "page_title": title,
        "has_csv": True,
        "is_refreshed": False,
        "build_url": build_url,
        "replace_query": replace_query,
        "format_number": format_number,
        "format_percent": format_percent,
    }
    html = render_template(_TEMPLATE_PACKAGES, template, **shared_values | values)
    return HTMLResponse(html, headers={"Cache-Control": "no-store"})


def render_csv(frame: pd.DataFrame, name: str) -> StreamingResponse:
    """Return `frame` as the download `name`.csv."""
    filename = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{filename}.csv"'}
    return StreamingResponse(iterate_csv_blocks(frame), headers=headers, media_type="text/csv")


def build_summary_frame(summaries: Iterable[Any]) -> pd.DataFrame:
    """Tabulate the dataclasses or dicts `summaries`. Lists are joined, and dicts become columns."""
    rows = [row if isinstance(row, dict) else asdict(row) for row in summaries]
    return pd.json_normalize(rows).map(
        lambda value: "; ".join(map(str, value)) if isinstance(value, list) else value
    )
