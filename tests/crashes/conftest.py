from tests.support.runs import at_fault_point, runner, worker  # noqa: F401
