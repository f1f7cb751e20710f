"""What uvicorn serves: static files, Django, and MCP."""

import asyncio
from functools import cache
from importlib import import_module
from typing import Any, cast

from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.handlers.wsgi import WSGIHandler
from servestatic import ServeStaticASGI
from starlette.types import ASGIApp, Receive, Scope, Send

from plangate.site.bodies import with_whole_bodies
from plangate.site.pages import Pages


def application() -> ASGIApp:
    django = WSGIHandler()
    import_module(settings.ROOT_URLCONF)  # now, so that the first request does not wait for it
    pages: ASGIApp = Pages(django)

    @cache
    def mcp() -> ASGIApp:
        """Slow to import and large, so only an install that is asked for it pays."""
        from plangate.agents.http import mcp_app

        return mcp_app(django)

    loading = asyncio.Lock()

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        chosen = pages
        if scope["path"].rstrip("/") == "/mcp":
            async with loading:
                chosen = await asyncio.to_thread(mcp)
        await chosen(scope, receive, send)

    return _with_static_files(with_whole_bodies(route))


def _with_static_files(inner: ASGIApp) -> ASGIApp:
    """Serves them from the packages that hold them, so that there is no `collectstatic` step."""
    static = ServeStaticASGI(inner, allow_all_origins=False)
    for finder in finders.get_finders():
        for storage in cast(Any, finder).storages.values():
            static.add_files(storage.location, settings.STATIC_URL)
    return cast(ASGIApp, static)
