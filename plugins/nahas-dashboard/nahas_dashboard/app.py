"""The FastAPI application: its middleware, static files and error pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from nahas_core.application import (
    DatabaseError,
    NahasError,
    NotFoundError,
    ResultStore,
    render_template,
)
from nahas_dashboard import api, metrics
from nahas_dashboard.pages import comparison, data, live, runs, studies
from nahas_dashboard.rendering import render_page
from nahas_dashboard.security import SecurityMiddleware

_LOOPBACK_HOSTS = "localhost", "127.0.0.1", "[::1]"
_ERROR_TITLES = {404: "Not found", 503: "The store is unavailable"}


@dataclass
class _PrefixMiddleware:
    """Sets the root path. Unlike uvicorn's option, it also suits a proxy that keeps the prefix."""

    app: ASGIApp
    prefix: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app({**scope, "root_path": self.prefix}, receive, send)


def create_app(
    store: ResultStore, prefix: str = "", allowed_hosts: Sequence[str] = (), token: str = ""
) -> FastAPI:
    """Return the dashboard of `store`. The other parameters are as for `ui`."""
    # FastAPI's documentation pages load scripts from a CDN.
    app = FastAPI(openapi_url=None)
    app.state.store = store
    for module in (runs, comparison, studies, live, data, api, metrics):
        app.include_router(module.router)
    app.get("/static/{name}")(serve_static_file)
    for error_type in (NahasError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, render_error)
    app.add_middleware(SecurityMiddleware, token=token)
    app.add_middleware(
        TrustedHostMiddleware, allowed_hosts=[*_LOOPBACK_HOSTS, *allowed_hosts], www_redirect=False
    )
    app.add_middleware(_PrefixMiddleware, prefix=prefix)
    return app


@cache
def _load_static_files() -> dict[str, bytes]:
    contents = {
        path.name: path.read_bytes() for path in (files("nahas_dashboard") / "static").iterdir()
    }
    scripts = "charts.js", "sortable.js"  # The reports' own scripts.
    return contents | {name: render_template("nahas_dashboard", name).encode() for name in scripts}


def serve_static_file(name: str) -> Response:
    if name not in _load_static_files():
        raise HTTPException(404)
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    return Response(_load_static_files()[name], 200, {"Cache-Control": "max-age=600"}, media_type)


def render_error(request: Request, error: Exception) -> Response:
    """Return the cause of `error` and its remedy, as JSON under /api and else as a page."""
    status, message = 400, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}. Check the address."
    elif isinstance(error, RequestValidationError):
        detail = error.errors()[0]
        message = f"The parameter {detail['loc'][-1]} is invalid. {detail['msg']}."
    elif isinstance(error, NotFoundError | DatabaseError):
        status = 404 if isinstance(error, NotFoundError) else 503
    if request.url.path.removeprefix(request.scope["root_path"]).startswith(("/api/", "/metrics")):
        return JSONResponse({"error": message}, status)
    title = _ERROR_TITLES.get(status, "This request cannot be answered")
    response = render_page(request, "error.html", "", title, message=message, has_csv=False)
    response.status_code = status
    return response
