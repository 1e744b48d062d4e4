"""Who may use the server."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from rdvi.errors import SetupError

_MIN_TOKEN_CHARS = 16


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(host: str, token: str) -> None:
    if not token and not is_loopback(host):
        raise SetupError(f"Listening on {host!r} needs a token: set RDVI_TOKEN or --token-file.")
    if token and (len(token) < _MIN_TOKEN_CHARS or not all("!" <= each <= "~" for each in token)):
        raise SetupError(
            f"A token has at least {_MIN_TOKEN_CHARS} visible ASCII characters, "
            "as from `openssl rand -hex 24`."
        )


def guard(token: str, public: frozenset[str]) -> Middleware:
    """With a token, only the `public` paths are open. Without, only to this machine's own pages."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not token:
            _refuse_other_sites(request)
        elif request.path not in public:
            scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
            if not matches or scheme.lower() != "bearer":
                raise web.HTTPUnauthorized(
                    text="send the header `Authorization: Bearer TOKEN`",
                    headers={hdrs.WWW_AUTHENTICATE: "Bearer"},
                )
        return await handler(request)

    return check


def _refuse_other_sites(request: web.Request) -> None:
    """Any site can make a browser post to loopback, or point a name of its own at it."""
    try:
        local = is_loopback(urlsplit(f"//{request.host}").hostname or "")
    except ValueError:
        local = False
    if not local:
        raise web.HTTPForbidden(text="without a token, the Host must be localhost or 127.0.0.1")
    if (origin := request.headers.get(hdrs.ORIGIN)) and origin.partition("://")[2] != request.host:
        raise web.HTTPForbidden(text="a page of another site may not call this server")
