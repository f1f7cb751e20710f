"""uv run --group peers python -m benchmarks.executors"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from benchmarks.executors import sitting, slow_disk
from benchmarks.executors.work import CALLS_OF_A_BUSY_RUN, WORKLOADS
from tests.support.programs import Postgres

CONTENDERS = ["plangate", "dbos", "langgraph", "restate", "ctrlrun", "floor"]
OWN_STORAGE = ["restate", "ctrlrun"]


def measure(database_kind, contenders, workloads, rounds):
    """Each contender has a process and a database of its own. They take turns, and the first round only warms up."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres()) if database_kind == "postgres" else None
        processes = {}
        for name in contenders:
            (scratch / name).mkdir()
            process = processes[name] = stack.enter_context(
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            )
            uses_postgres = postgres and name not in OWN_STORAGE
            database = postgres.new_database() if uses_postgres else str(scratch / f"{name}.sqlite3")
            process.submit(sitting.begin, name, database, scratch / name).result()
            stack.callback(process.submit, sitting.end)
        for key in workloads:
            results = {name: [] for name in contenders}
            for number in range(rounds + 1):
                for name in contenders[:: -1 if number % 2 else 1]:
                    results[name].append(processes[name].submit(sitting.perform, key).result())
            yield key, {name: measured[1:] for name, measured in results.items()}


def spread(figures):
    return f"{statistics.median(figures):,.0f} ({min(figures):,.0f} to {max(figures):,.0f})"


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def compare_with_peers(database_kind, contenders, workloads, rounds):
    """Prints milliseconds, as the median and the range, and Plangate's ratios to the others."""
    peers = [name for name in contenders if name not in ("plangate", "floor")]
    ratios = {}
    if "plangate" in contenders and peers:
        ratios["faster peer / Plangate"] = lambda median: min(median[name] for name in peers) / median["plangate"]
    if {"plangate", "floor"} <= set(contenders):
        ratios["Plangate / floor"] = lambda median: median["plangate"] / median["floor"]
    print_head(database_kind, *contenders, *ratios)
    for key, results in measure(database_kind, contenders, workloads, rounds):
        times = {name: [each.seconds * 1000 for each in measured] for name, measured in results.items()}
        median = {name: statistics.median(measured) for name, measured in times.items()}
        cells = [*map(spread, times.values()), *(f"{ratio(median):.2f}" for ratio in ratios.values())]
        print_row(WORKLOADS[key].title, *cells)
        if key == "chain1000":
            sizes = (statistics.median(each.bytes for each in measured) / 1000 for measured in results.values())
            print_row("bytes for each of those steps", *(f"{size:,.0f}" for size in sizes), *[""] * len(ratios))


def compare_disks(database_kind, workloads, rounds):
    print_head(database_kind, "calls a second", "share of the usual rate", "flushes")
    medians = {}
    with slow_disk.preloaded():
        for key, results in measure(database_kind, ["plangate"], workloads, rounds):
            measured = results["plangate"]
            rates = [WORKLOADS[key].size * CALLS_OF_A_BUSY_RUN / each.seconds for each in measured]
            medians[key] = statistics.median(rates)
            share = f"{medians[key] / medians['usual_disk']:.0%}" if "usual_disk" in medians else ""
            flushes = spread([each.flushes for each in measured]) if key == "slow_disk" else ""
            print_row(WORKLOADS[key].title, spread(rates), share, flushes)


parser = argparse.ArgumentParser(description="Prints a table for each database and each set of peers.")
parser.add_argument("--databases", nargs="+", choices=["postgres", "sqlite"], default=["postgres", "sqlite"])
parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()
for kind in options.databases:
    # A table's servers stop before the next begins, since an idle one still takes some of the cores.
    for others, keys in groupby(options.workloads, lambda key: WORKLOADS[key].peers):
        contenders = [name for name in ("plangate", *others) if name in options.contenders]
        if contenders and others:
            compare_with_peers(kind, contenders, keys, options.rounds)
        elif contenders:
            compare_disks(kind, keys, options.rounds)
