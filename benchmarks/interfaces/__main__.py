"""uv run python -m benchmarks.interfaces"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.interfaces import (
    crowding,
    demanding_runs,
    erasure,
    faulty_tools,
    growth,
    heavy_requests,
    lists,
    live_pages,
    reading,
    running,
    single_calls,
    waiting,
    writing,
)
from benchmarks.server import Server
from tests.support.programs import Postgres

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
GROUPS = {
    group.__name__: group
    for group in (
        *(
            running.idle,
            running.preview,
            running.start,
            running.routine,
            running.large_run,
            running.artifact,
            running.takeover,
        ),
        single_calls.single_calls,
        *(growth.items, growth.routines, growth.rules),
        *(faulty_tools.crashing_tool, faulty_tools.held_gil),
        *(writing.api, writing.ops, writing.editor, writing.mcp, writing.commands),
        *(reading.review, reading.previewed_calls, reading.history, live_pages.live_pages),
        *(heavy_requests.heavy_plans, heavy_requests.stalled_clients),
        *(crowding.hung_calls, crowding.slow_runs),
        *(demanding_runs.heavy_expressions, demanding_runs.large_results),
        *(lists.lists, erasure.mentions, waiting.waiting_runs),  # last, since they leave the install huge
    )
}


def measure(kind, groups):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if kind == "postgres" else f"sqlite:///{scratch}/bench.db"
        server = stack.enter_context(closing(Server(scratch, url)))
        for name in filter(groups.__contains__, GROUPS):
            began = time.monotonic()
            yield from GROUPS[name](server)
            print(f"{kind}: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


parser = argparse.ArgumentParser(description="Prints a Markdown table of what users wait for, beside its goals.")
parser.add_argument("--databases", nargs="+", choices=DATABASES, default=list(DATABASES))
parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
options = parser.parse_args()
rows = defaultdict(list)
try:
    for kind in options.databases:
        for figure in measure(kind, options.only):
            rows[figure.what, figure.goal].append(str(figure))
finally:
    print(f"| what | goal | {' | '.join(DATABASES[kind] for kind in options.databases)} |")
    print("|---" * (len(options.databases) + 2) + "|")
    for heading, cells in rows.items():
        print(f"| {' | '.join([*heading, *cells])} |")
