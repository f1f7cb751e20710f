from tests.console.conftest import visitor  # noqa: F401
from tests.notices.listener import hook  # noqa: F401
