import pytest

from tests.support.pgbouncer import PgBouncer
from tests.support.programs import NotInstalled


@pytest.fixture
def pgbouncer(postgres):
    try:
        pooler = PgBouncer(postgres)
    except NotInstalled as missing:
        pytest.skip(str(missing))
    with pooler:
        yield pooler
