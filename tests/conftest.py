import os
import signal
from types import SimpleNamespace

import hypothesis
import pytest

from plangate.common import config
from plangate.common.environment import home
from tests.support.database import db, django_db_modify_db_settings, on_postgres, postgres, redis  # noqa: F401
from tests.support.seed import make_cast

pytest_plugins = [f"tests.support.{name}" for name in ("behaviour", "browser", "install", "runs", "site")]

# Once a test has used gRPC, its fork handlers can crash any program that a later test starts.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# A shell starts a background job with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cast(db):  # noqa: F811
    """An account in every role. `agent` belongs to `admin`, and `owned_agent` to `author_approver`."""
    return SimpleNamespace(**make_cast())


@pytest.fixture
def configure():
    """Writes `plangate.toml` for one test."""
    path = home() / "plangate.toml"

    def write(text):
        path.write_text(text)
        config.forget()

    yield write
    path.unlink(missing_ok=True)
    config.forget()
