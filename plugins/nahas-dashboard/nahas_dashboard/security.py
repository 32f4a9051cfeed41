"""The middleware that checks the token, and sets the security headers."""

import base64
import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_RESPONSE_HEADERS = {
    # Plotly sets inline styles, and exports images through blob URLs.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src data: blob:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def _parse_token(authorization: str) -> bytes:
    """Return the bearer token, or the password of HTTP basic authentication."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials.encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


@dataclass
class SecurityMiddleware:
    app: ASGIApp
    token: str
    """The secret that every request must carry; empty for none."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self.app
        if self.token and scope["type"] != "lifespan":
            token = _parse_token(Headers(scope=scope).get("authorization", ""))
            if not secrets.compare_digest(token, self.token.encode()):
                app = PlainTextResponse(
                    "Sign in with any user name, and NAHAS_UI_TOKEN as the password.",
                    401,
                    {"WWW-Authenticate": 'Basic realm="Nahas", charset="UTF-8"'},
                )
        await app(scope, receive, send_with_headers)
