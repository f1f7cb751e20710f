"""A real server and its tool process: signals, a held GIL, and a tools module with a Django project of its own."""

import os
import signal
import sqlite3
from contextlib import closing

from tests.catalog.test_tool_process import MODULES, has_ended, one
from tests.support.documents import call, send
from tests.support.programs import wait_for

SHOP_TOOLS = """
import os
import django
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
django.setup()
from django.db import connection
from plangate import tool
from shop.models import Order

@tool(name="shop.order", effect="write")
def order() -> int:
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    print("An order is placed.")
    return Order.objects.create().pk
"""
SHOP_SETTINGS = """
import dj_database_url
DATABASES, INSTALLED_APPS = {"default": dj_database_url.config()}, ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
"""


def test_a_shop_keeps_its_own_django_and_a_signal_to_the_group_lets_its_call_finish(install):
    made = install(PLANGATE_TOOLS="tests.support.tools,shop_tools")
    del made.env["DJANGO_SETTINGS_MODULE"]  # the suite's own
    (made.home / "shop").mkdir()
    (made.home / "shop" / "__init__.py").touch()
    (made.home / "shop" / "settings.py").write_text(SHOP_SETTINGS)
    (made.home / "shop" / "models.py").write_text("from django.db import models\nclass Order(models.Model): ...")
    (made.home / "shop_tools.py").write_text(SHOP_TOOLS)
    made.configure(f'python.env.DATABASE_URL = "sqlite:///{made.folder}/shop.sqlite3"')
    server = made.serve()

    assert made.start(one(call("shop.order"))).ends()["outcome"] == "completed"
    with closing(sqlite3.connect(made.folder / "shop.sqlite3")) as shop:
        assert shop.execute("SELECT id FROM shop_order").fetchall() == [(1,)]
    server.says("An order is placed.")

    run = made.start(one(send(gate="stopping"))).reaches("a")
    tool_process = run.invocations()[0]["pid"]
    assert os.getpgid(tool_process) == server.pid != tool_process
    os.killpg(server.pid, signal.SIGINT)
    os.killpg(server.pid, signal.SIGTERM)
    server.says("Stopping")
    made.open_gate("stopping")
    assert (server.wait(), has_ended(tool_process)) == (0, True)
    made.web()
    assert run.ends()["outcome"] == "completed"


def test_a_held_gil_stalls_neither_pages_nor_the_worker_and_does_not_outlast_the_worker(install):
    made = install(PLANGATE_TOOLS=",".join(MODULES))
    os.mkfifo(pipe := made.folder / "pipe")
    server, holding = made.serve(), one(call("trouble.hold_gil", {"pipe": str(pipe)}))

    held = made.start(holding).reaches("a")
    other = made.start(one(send()))
    wait_for(lambda: len(other.events("node_entered")) == 2, "the worker entering another call")
    assert made.client().get("/healthz").status_code == 200
    pipe.write_text(".")
    assert [run.ends()["outcome"] for run in (held, other)] == ["completed"] * 2
    assert (len(held.invocations()), held.events("run_interrupted")) == (1, [])

    tool_process = made.start(holding).reaches("a").invocations()[0]["pid"]
    server.signal(signal.SIGKILL)
    wait_for(lambda: has_ended(tool_process), "the end of the tool process")
