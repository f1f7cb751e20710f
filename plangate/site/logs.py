"""Log lines on standard error: text for a terminal, and JSON for anything else."""

import json
import logging
import sys
from collections.abc import Callable
from datetime import UTC, datetime

from plangate.common.environment import environment
from plangate.common.wording import one_line

_EXTRAS = ("plan", "run", "node")


class LineFormatter(logging.Formatter):
    def __init__(self, mask: Callable[[str], str], as_json: bool) -> None:
        super().__init__()
        self._mask, self._as_json = mask, as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._mask(record.getMessage())
        extras = {name: str(getattr(record, name)) for name in _EXTRAS if hasattr(record, name)}
        trace = self._mask(self.formatException(record.exc_info) if record.exc_info else record.exc_text or "")
        if self._as_json:
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(line | extras | ({"traceback": trace} if trace else {}))
        first = " ".join([time, record.levelname, message, *map("=".join, extras.items())])
        # A tool's error or a request's path must not forge a line, or steer the terminal.
        return "\n    ".join(map(one_line, [first, *trace.splitlines()]))


def start_logging(mask: Callable[[str], str]) -> None:
    chosen = environment().log_format or ("text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(mask, as_json=chosen == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("plangate").setLevel(environment().log_level.upper())
    # Django warns of every 4xx answer, and here a refusal is an ordinary thing.
    logging.getLogger("django.request").setLevel(logging.ERROR)
