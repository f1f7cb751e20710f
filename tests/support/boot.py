"""Runs before Django loads, so that the tests never touch a real install."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith(("PLANGATE_", "DATABASE_URL", "CELERY_"))]:
    del os.environ[name]

HOME = tempfile.mkdtemp(prefix="plangate-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
os.environ |= {"PLANGATE_HOME": HOME, "PLANGATE_TOOLS": "tests.support.tools"}


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgres"], default="sqlite", help="What the tests store in.")
