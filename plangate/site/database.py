"""Connection settings under which a commit is durable and no stalled process blocks the others for long."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import dj_database_url

from plangate.common.errors import Refusal

_SQLITE, _POSTGRESQL = "django.db.backends.sqlite3", "django.db.backends.postgresql"
# On macOS, only `fullfsync` makes the drive write out its cache. Other systems ignore it.
_PRAGMAS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON"


def database_settings(url: str, home: Path) -> dict[str, Any]:
    """Django's settings for `DATABASE_URL`. The URL may add options and set timeouts, but can't override the rest."""
    found: dict[str, Any] = _parsed(url) if url else {"ENGINE": _SQLITE, "NAME": home / "plangate.sqlite3"}
    given = found.get("OPTIONS", {})
    if found["ENGINE"] == _SQLITE:
        options = {"timeout": 30} | given | {"init_command": _PRAGMAS, "transaction_mode": "IMMEDIATE"}
        found |= {"ENGINE": "plangate.site.sqlite"}
    else:
        options = {"connect_timeout": 5} | given | {"pool": False}
        options.pop("isolation_level", None)
        found |= {"ENGINE": "plangate.site.postgresql", "IDLE_IN_TRANSACTION_SECONDS": 30}
    return found | {"OPTIONS": options, "CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}


def _parsed(url: str) -> dict[str, Any]:
    with suppress(ValueError):
        found = dict(dj_database_url.parse(url))
        if found["ENGINE"] in (_SQLITE, _POSTGRESQL) and found["NAME"] not in ("", ":memory:"):
            return found
    # The URL is not quoted back, since it may hold a password.
    fix = "Write postgresql://USER:PASSWORD@HOST/NAME with odd characters percent-encoded, or unset it to use SQLite."
    raise Refusal("invalid_setting", "DATABASE_URL names no PostgreSQL database and no SQLite file.", fix)
