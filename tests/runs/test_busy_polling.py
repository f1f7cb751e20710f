"""Polling for a quick reply must cost next to nothing where replies are slow."""

import itertools
import socket
from types import SimpleNamespace

from plangate.common import busy_polling


def test_it_backs_off_while_replies_are_slow_and_comes_back_after_a_quick_one(monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(busy_polling, "time", SimpleNamespace(monotonic=clock.__next__))
    poller, (ours, theirs) = busy_polling.BusyPoller(seconds=5), socket.socketpair()

    def polls():
        before = next(clock)
        poller.wait(ours.fileno())
        return next(clock) > before + 1

    with ours, theirs:
        assert [wait for wait in range(1000) if polls()] == [0, 2, 6, 14, 30, 62, 126, 254, 510, 766]
        theirs.send(b"reply")
        assert [polls() for _ in range(25)] == [False] * 22 + [True] * 3
