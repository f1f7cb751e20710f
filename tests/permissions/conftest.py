from tests.support.runs import runner, worker  # noqa: F401
