import pytest

from plangate.runs.models import Run
from tests.evidence.packs import exported, verified


@pytest.fixture
def every_history_verifies(cast, worker):
    """After the test, exports the evidence of each run and verifies it."""
    yield
    for run in Run.objects.all():
        assert verified(exported(cast, run.plan_id)).is_sealed
