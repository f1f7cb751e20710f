"""What a backup says about itself."""

from datetime import datetime
from typing import Literal

import msgspec

MANIFEST = "manifest.json"


class Manifest(msgspec.Struct, frozen=True):
    format: Literal["plangate-backup/1"]
    taken_at: datetime
    migrations: list[tuple[str, str]]
    """The migrations that had been applied. They give the tables' shape, so a later version can still read the rows."""
    rows: dict[str, int]
