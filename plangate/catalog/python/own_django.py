"""Treats each call as a request of the tools' own Django project, if they have one.

Django keeps a connection for each thread, and replaces a broken or old one only between requests. Without this, a
restart of that project's database would fail every later call.
"""

import sys
from collections.abc import Awaitable
from contextlib import suppress


def close_old_connections() -> None:
    """Closes those of this thread that are broken, or older than the project's `CONN_MAX_AGE`."""
    if db := sys.modules.get("django.db"):
        with suppress(Exception):  # This must not change how a call ended.
            db.close_old_connections()


async def with_own_connections(call: Awaitable[object]) -> object:
    """Gives the queries of an `async` call a thread of their own, as Django does for a view, and then closes up."""
    if not (db := sys.modules.get("django.db")):
        return await call
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():
        try:
            return await call
        finally:
            with suppress(Exception):
                await sync_to_async(db.connections.close_all)()
