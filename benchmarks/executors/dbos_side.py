"""DBOS: workflows called in process, steps side by side through asyncio, and many runs with its queue and without."""

import asyncio
import threading
import uuid
from contextlib import suppress

from dbos import DBOS, SetWorkflowID
from dbos._error import DBOSAwaitedWorkflowCancelledError

from benchmarks.executors import work
from benchmarks.executors.databases import connect, is_postgres

step = DBOS.step(name="step")(work.step)


@DBOS.step()
async def async_step(kind):
    if kind == "slow":
        await asyncio.sleep(0.1)


@DBOS.workflow()
def chain(size, kind):
    for _ in range(size):
        step(kind)


@DBOS.workflow()
async def fan_out(size, kind):
    await asyncio.gather(*(async_step(kind) for _ in range(size)))


class Interruption:
    """While `timed` is None, the workflow is cancelled at its step; afterwards its re-entry restarts the clock."""

    timed = None
    finished = threading.Event()


@DBOS.workflow()
def interrupted_chain(size):
    if Interruption.timed:
        Interruption.timed.restart()  # which leaves out the second that its recovery queue may wait
    for number in range(size):
        if number == work.RESUME_AT and not Interruption.timed:
            canceller = threading.Thread(target=DBOS.cancel_workflow, args=[DBOS.workflow_id])
            canceller.start()
            canceller.join()
        step("noop")
    Interruption.finished.set()


class Contender:
    def __init__(self, database, folder):
        connect(database).close()  # puts SQLite in WAL mode, where DBOS is faster than in its default
        url = database if is_postgres(database) else f"sqlite:///{database}"
        DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
        DBOS.launch()
        self.queue = DBOS.register_queue("runs", polling_interval_sec=0.01)
        self.loop = asyncio.new_event_loop()

    def chain(self, size, kind, timed):
        with timed:
            chain(size, kind)

    def fan_out(self, size, kind, timed):
        with timed:
            self.loop.run_until_complete(fan_out(size, kind))

    def many_runs(self, size, kind, timed):
        with timed:
            for handle in [self.queue.enqueue(chain, 5, kind) for _ in range(size)]:
                handle.get_result(polling_interval_sec=0.01)

    def started_runs(self, size, kind, timed):
        with timed:
            for handle in [DBOS.start_workflow(chain, 4, kind) for _ in range(size)]:
                handle.get_result(polling_interval_sec=0.01)

    def resume(self, size, kind, timed):
        workflow_id, Interruption.timed = uuid.uuid4().hex, None
        Interruption.finished.clear()
        with SetWorkflowID(workflow_id), suppress(DBOSAwaitedWorkflowCancelledError):
            interrupted_chain(size)
        assert not Interruption.finished.is_set()
        Interruption.timed = timed
        with timed:
            DBOS.resume_workflow(workflow_id)
            assert Interruption.finished.wait(60)

    def close(self):
        DBOS.destroy()
