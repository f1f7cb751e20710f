"""Runs before Django loads, so that the tests never touch a real install."""

import atexit
import os
import shutil
import tempfile

import pytest

for name in [name for name in os.environ if name.startswith(("PLANGATE_", "DATABASE_URL", "CELERY_"))]:
    del os.environ[name]

HOME = tempfile.mkdtemp(prefix="plangate-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
os.environ |= {"PLANGATE_HOME": HOME, "PLANGATE_TOOLS": "tests.support.tools"}


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgres"], default="sqlite", help="What the tests store in.")
    parser.addoption("--no-skips", action="store_true", help="Fail the run if any test is skipped.")


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips allows none.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
