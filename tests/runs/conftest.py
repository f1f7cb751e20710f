from tests.support.behaviour import behave, slow  # noqa: F401
from tests.support.runs import at_fault_point, runner, worker  # noqa: F401
