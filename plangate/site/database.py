"""Connection settings under which a commit is durable and no stalled process blocks the others for long."""

from pathlib import Path
from typing import Any

import dj_database_url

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
        found = dict(dj_database_url.parse(url))
    options = _OPTIONS[found["ENGINE"]] | found.get("OPTIONS", {})
    return found | {"OPTIONS": options, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
