"""Connection settings under which a commit is durable and no stalled process blocks the others for long."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import dj_database_url

from plangate.common.errors import Refusal

_OPTIONS: dict[str, dict[str, Any]] = {
    "django.db.backends.sqlite3": {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    },
    "django.db.backends.postgresql": {
        "connect_timeout": 5,
        "options": "-c synchronous_commit=on -c lock_timeout=30s -c idle_in_transaction_session_timeout=30s",
    },
}


def database_settings(url: str, home: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": home / "plangate.sqlite3"}
    if url:
        found = _parsed(url)
    options = _OPTIONS[found["ENGINE"]] | found.get("OPTIONS", {})
    engine = found["ENGINE"].replace("django.db.backends.sqlite3", "plangate.site.sqlite")
    return found | {"ENGINE": engine, "OPTIONS": options, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def _parsed(url: str) -> dict[str, Any]:
    with suppress(ValueError):
        found = dict(dj_database_url.parse(url))
        if found["ENGINE"] in _OPTIONS and found["NAME"] not in ("", ":memory:"):
            return found
    # The URL is not quoted back, since it may hold a password.
    fix = "Write postgresql://USER:PASSWORD@HOST/NAME with odd characters percent-encoded, or unset it to use SQLite."
    raise Refusal("invalid_setting", "DATABASE_URL names no PostgreSQL database and no SQLite file.", fix)
