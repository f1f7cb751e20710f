"""uv run --group peers python -m benchmarks.executors"""

import argparse
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.executors import sitting
from benchmarks.executors.work import WORKLOADS
from tests.support.programs import Postgres

CONTENDERS = ["plangate", "dbos", "langgraph", "floor"]
PEERS = ["dbos", "langgraph"]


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
            database = postgres.new_database() if postgres else str(scratch / f"{name}.sqlite3")
            process.submit(sitting.begin, name, database, scratch / name).result()
            stack.callback(process.submit, sitting.end)
        for key in workloads:
            results = {name: [] for name in contenders}
            for number in range(rounds + 1):
                for name in contenders[:: -1 if number % 2 else 1]:
                    results[name].append(processes[name].submit(sitting.perform, key).result())
            yield key, {name: measured[1:] for name, measured in results.items()}


def report(key, results):
    times = {name: [seconds * 1000 for seconds, _ in measured] for name, measured in results.items()}
    median = {name: statistics.median(measured) for name, measured in times.items()}
    cells = [f"{median[name]:,.0f} ({min(times[name]):,.0f} to {max(times[name]):,.0f})" for name in results]
    peers, ours = [median[name] for name in PEERS if name in median], median.get("plangate")
    ratios = [min(peers) / ours if peers and ours else 0, ours / median["floor"] if ours and "floor" in median else 0]
    print(f"| {WORKLOADS[key].title} | {' | '.join(cells + [f'{r:.2f}' if r else '' for r in ratios])} |", flush=True)
    if key == "chain1000":
        sizes = [f"{statistics.median(size for _, size in measured) / 1000:,.0f}" for measured in results.values()]
        print(f"| bytes for each of those steps | {' | '.join(sizes)} | | |")


parser = argparse.ArgumentParser(description="Prints milliseconds, as the median and the range, and two ratios.")
parser.add_argument("--databases", nargs="+", choices=["postgres", "sqlite"], default=["postgres", "sqlite"])
parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
for kind in options.databases:
    print(f"\n| {kind} | {' | '.join(options.contenders)} | faster peer / Plangate | Plangate / floor |")
    print("|---" * (len(options.contenders) + 3) + "|")
    for measured in measure(kind, options.contenders, options.workloads, options.rounds):
        report(*measured)
