import sqlite3
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        # SQLite would let everyone read a new file. Its other files get the mode of this one.
        if not (file := Path(conn_params["database"])).exists():
            file.touch(0o600)
        connection: sqlite3.Connection = super().get_new_connection(conn_params)
        return connection
