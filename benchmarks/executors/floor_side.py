"""The least that durability costs: one prepared INSERT, committed, for each step."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from benchmarks.executors.databases import connect, is_postgres
from benchmarks.executors.work import PARALLEL, RESUME_AT, step


class Contender:
    def __init__(self, database, folder):
        self.db, self.runs, self.threads = connect(database), itertools.count(), ThreadPoolExecutor(PARALLEL)
        self.mark = "%s" if is_postgres(database) else "?"
        self.db.execute("CREATE TABLE steps (run bigint, seq integer, result text, PRIMARY KEY (run, seq))")

    def _record(self, run, results, first=0):
        insert, cursor = f"INSERT INTO steps VALUES ({self.mark}, {self.mark}, {self.mark})", self.db.cursor()
        for seq, result in enumerate(results, first):
            cursor.execute(insert, (run, seq, json.dumps({"step": seq, "result": result})))

    def chain(self, size, kind, timed):
        with timed:
            self._record(next(self.runs), map(step, [kind] * size))

    def fan_out(self, size, kind, timed):
        with timed:
            self._record(next(self.runs), self.threads.map(step, [kind] * size))

    def many_runs(self, size, kind, timed):
        with timed:
            for _ in range(size):
                self._record(next(self.runs), map(step, [kind] * 5))

    def resume(self, size, kind, timed):
        run = next(self.runs)
        self._record(run, map(step, [kind] * RESUME_AT))
        with timed:
            done = [json.loads(text) for (text,) in self.db.execute(f"SELECT result FROM steps WHERE run = {run}")]
            self._record(run, map(step, [kind] * (size - len(done))), len(done))

    def close(self):
        self.db.close()
