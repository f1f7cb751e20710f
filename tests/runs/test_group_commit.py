"""The batches that arrive while one is being written share the next commit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plangate.runs.store.contract import Append
from plangate.runs.store.group_commit import GroupCommit
from tests.runs.conformance import row
from tests.support.programs import wait_for


def appended_behind_a_slow_write(run_ids, write):
    """Gives the groups that were written, and each run's future answer."""
    groups, may_finish = [], threading.Event()

    def slow_write(appends):
        groups.append([each.run_id for each in appends])
        may_finish.wait()
        return write(groups[-1])

    commits, answers = GroupCommit(slow_write, writers=1), []
    with ThreadPoolExecutor(len(run_ids)) as threads:
        for earlier, run_id in enumerate(run_ids):
            answers.append(threads.submit(commits.append, Append(run_id, row(2))))
            wait_for(lambda earlier=earlier: groups and len(commits._waiting) == earlier, "its place in the line")
        may_finish.set()
    return groups, answers


def test_each_run_of_a_group_gets_its_own_answer():
    groups, answers = appended_behind_a_slow_write([1, 2, 3, 4], lambda group: set(group) - {3})
    assert (groups, [each.result() for each in answers]) == ([[1], [2, 3, 4]], [True, True, False, True])


def test_two_batches_for_one_run_never_share_a_group():
    groups, _ = appended_behind_a_slow_write([1, 2, 3, 2], set)
    assert groups == [[1], [2, 3], [2]]


def test_a_writer_that_fails_leaves_nobody_waiting():
    groups, answers = appended_behind_a_slow_write([1, 2, 3], lambda group: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        answers[1].result()
    assert (groups, answers[2].result()) == ([[1], [2, 3]], False)
