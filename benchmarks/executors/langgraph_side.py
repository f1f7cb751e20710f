"""LangGraph with `durability="sync"`: a node for each step, compiled before the clock starts."""

import uuid
from contextlib import ExitStack, suppress
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.executors.databases import is_postgres
from benchmarks.executors.work import PARALLEL, RESUME_AT, step


class State(TypedDict):
    result: Annotated[Any, lambda earlier, later: later]


def new_thread():
    return {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000, "max_concurrency": PARALLEL}


class Contender:
    def __init__(self, database, folder):
        self.closing, self.fails_at = ExitStack(), None
        saver = PostgresSaver if is_postgres(database) else SqliteSaver
        self.saver = self.closing.enter_context(saver.from_conn_string(database))
        self.saver.setup()
        self.graph = cache(self._graph)

    def _node(self, number, kind):
        def node(state):
            if number == self.fails_at:
                raise InterruptedError
            return {"result": step(kind)}

        return node

    def _graph(self, shape, size, kind):
        graph, names = StateGraph(State), [f"n{number}" for number in range(size)]
        for number, name in enumerate(names):
            graph.add_node(name, self._node(number, kind))
        if shape == "chain":
            for before, after in pairwise([START, *names, END]):
                graph.add_edge(before, after)
        else:
            graph.add_node("join", lambda state: {})
            for name in names:
                graph.add_edge(START, name)
                graph.add_edge(name, "join")
        return graph.compile(checkpointer=self.saver)

    def chain(self, size, kind, timed, shape="chain"):
        graph = self.graph(shape, size, kind)
        with timed:
            graph.invoke({"result": None}, new_thread(), durability="sync")

    def fan_out(self, size, kind, timed):
        self.chain(size, kind, timed, "fan_out")

    def many_runs(self, size, kind, timed):
        graph = self.graph("chain", 5, kind)
        with timed:
            for _ in range(size):
                graph.invoke({"result": None}, new_thread(), durability="sync")

    def resume(self, size, kind, timed):
        graph, thread, self.fails_at = self.graph("chain", size, kind), new_thread(), RESUME_AT
        with suppress(InterruptedError):
            graph.invoke({"result": None}, thread, durability="sync")
        self.fails_at = None
        with timed:
            graph.invoke(None, thread, durability="sync")

    def close(self):
        self.closing.close()
