from tests.support.behaviour import behave, slow  # noqa: F401
from tests.support.runs import runner, worker  # noqa: F401
