"""The MCP server over streamable HTTP. It keeps no session, so any web process can answer any request."""

import httpx2
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from plangate.agents.mcp_server import mcp_server
from plangate.client import AsyncClient
from plangate.common.errors import Refusal
from plangate.common.limits import REQUEST

# No cookie is passed on, so a request here never acts as a person.
_PASSED_ON = (b"authorization", b"host", b"x-forwarded-for", b"x-forwarded-proto")


def mcp_app(api: ASGIApp) -> ASGIApp:
    """The application for /mcp. Its tools call `api`, which serves /api, within this process."""

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        headers = [header for header in scope["headers"] if header[0] in _PASSED_ON]
        in_process = httpx2.ASGITransport(api, raise_app_exceptions=False)
        http = httpx2.AsyncClient(transport=in_process, base_url=f"{scope['scheme']}://localhost", headers=headers)
        async with AsyncClient(http=http) as client:
            try:
                _ensure_same_origin(Headers(scope=scope))
                await client.plans(limit=1)  # The API judges the token and the host.
            except Refusal as refusal:
                challenge = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
                return await JSONResponse(refusal.body(), refusal.status, challenge)(scope, receive, send)
            manager = StreamableHTTPSessionManager(
                mcp_server(client),
                stateless=True,
                json_response=True,
                max_request_body_size=REQUEST.most,
            )
            async with manager.run():
                return await manager.handle_request(scope, receive, send)

    return application


def _ensure_same_origin(headers: Headers) -> None:
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        raise Refusal("forbidden", "A page on another site can't use this endpoint.", "Connect from an MCP client.")
