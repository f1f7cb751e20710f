"""Requests that overlap, each on a database connection of its own."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection

from plangate.common.errors import Refusal


def together(*actions):
    """Starts them at the same moment. Gives the result of each, or the Refusal that it met."""
    start = Barrier(len(actions))

    def perform(action):
        connection.ensure_connection()
        start.wait()
        try:
            return action()
        except Refusal as refusal:
            return refusal
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(perform, actions))


def just_before(monkeypatch, module, name, action):
    """Makes `action` happen once, right before the module next calls its function `name`."""
    original = getattr(module, name)

    def overtaken(*args, **kwargs):
        monkeypatch.setattr(module, name, original)
        action()
        return original(*args, **kwargs)

    monkeypatch.setattr(module, name, overtaken)
