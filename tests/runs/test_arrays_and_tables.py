"""What stands for a number, a boolean, a list or a table stays one."""

import array
import sqlite3
from collections import deque
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from plangate.runs.executor.results import ResultWriter
from tests.support.documents import branch, look, plan

COLUMNS = {"id": [1, 2], "paid": [True, False], "total": [1.5, 2.0]}
ROWS = [{"id": 1, "paid": True, "total": 1.5}, {"id": 2, "paid": False, "total": 2.0}]
TABLE = pd.DataFrame(COLUMNS)


def sqlite_rows():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT 1 AS id").fetchall()


CASES = {
    "scalars": (
        [
            np.int64(500),
            np.uint64(2**64 - 1),
            np.False_,
            np.float32(0.5),
            np.float64(2),
            np.longdouble(1),
            np.str_("a"),
        ],
        [500, 2**64 - 1, False, 0.5, 2.0, 1.0, "a"],
    ),
    "keys": ({np.int64(1): np.float64("nan")}, {"1": "NaN"}),
    "arrays": ([np.array(3), np.arange(4).reshape(2, 2) > 1], [3, [[False, False], [True, True]]]),
    "masked": (np.ma.array([1.0, 2.0], mask=[0, 1]), [1.0, None]),
    "structured": (np.array([(1, True)], dtype=[("id", "i8"), ("paid", "?")]), [{"id": 1, "paid": True}]),
    "times": (
        [np.datetime64("2030-01-02"), np.array(["2030-01-02T03", "NaT"], "M8[ns]"), np.timedelta64(10**9, "ns")],
        ["2030-01-02", ["2030-01-02T03:00:00", None], "PT1S"],
    ),
    "pandas": (TABLE, ROWS),
    "filtered": ([TABLE[~TABLE.paid], TABLE[~TABLE.paid].id, TABLE[TABLE.id > 5]], [ROWS[1:], [2], []]),
    "indexed": (TABLE.set_index("id"), ROWS),
    "a row": (TABLE.iloc[0], ROWS[0]),
    "grouped": (TABLE.groupby("id").total.sum(), {"1": 1.5, "2": 2.0}),
    "repeated labels": (
        [pd.Series([1, 2], index=["a", "a"]), pd.DataFrame([[1, 2]], columns=["a", "a"])],
        [[["a", 1], ["a", 2]], [["a", "a"], [1, 2]]],
    ),
    "missing": (
        [pd.NA, pd.NaT, pd.DataFrame({"note": ["a", None], "n": pd.array([None, 1], dtype="Int64")})],
        [None, None, [{"note": "a", "n": None}, {"note": None, "n": 1}]],
    ),
    "pandas' others": (
        [pd.Timestamp("2030-01-02T03:00Z"), TABLE.columns, pd.Categorical(["a"]), pd.array([1], dtype="Int64")],
        ["2030-01-02T03:00:00Z", [*COLUMNS], ["a"], [1]],
    ),
    "polars": ([pl.DataFrame(COLUMNS), pl.Series([1, None])], [ROWS, [1, None]]),
    "arrow": ([pa.table(COLUMNS), pa.array([1, None]), pa.scalar(False)], [ROWS, [1, None], False]),
    "the standard library": (
        [range(2), deque([1]), array.array("i", [1]), {"a": 1}.values(), sqlite_rows()],
        [[0, 1], [1], [1], [1], [{"id": 1}]],
    ),
}


@pytest.mark.parametrize(("returned", "stored"), CASES.values(), ids=CASES)
def test_the_stored_form(returned, stored):
    assert repr(ResultWriter(str).masked_json(returned)) == repr(stored)


def test_a_branch_on_numpy_s_false_goes_the_right_way(runner, behave):
    behave("test.send", lambda: {"paid": TABLE.paid.all()})
    document = plan("start>a>q:match>yes q:no_match>no", a=look() | {"tool": "test.send"}, q=branch("not not a.paid"))
    assert runner.run(document).called == ["no"]
