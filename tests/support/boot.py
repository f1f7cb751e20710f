"""Runs before Django loads, so that the tests never touch a real install."""

import atexit
import shutil
import tempfile

import pytest

from plangate.common.environment import use_only

HOME = tempfile.mkdtemp(prefix="plangate-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
use_only(PLANGATE_HOME=HOME, PLANGATE_TOOLS="tests.support.tools")


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgres"], default="sqlite", help="What the tests store in.")
    parser.addoption("--no-skips", action="store_true", help="Fail the run if any test is skipped.")


def _depends_on_the_database(item):
    """False for a test that stores nothing, that brings its own PostgreSQL, or that is marked `one_database`."""
    fixtures = item.fixturenames
    return "on_postgres" in fixtures and "postgres" not in fixtures and not item.get_closest_marker("one_database")


def pytest_collection_modifyitems(config, items):
    """The pass on PostgreSQL leaves out the tests that would only repeat the default pass."""
    if config.getoption("--database") == "postgres":
        config.hook.pytest_deselected(items=[item for item in items if not _depends_on_the_database(item)])
        items[:] = filter(_depends_on_the_database, items)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips allows none.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
