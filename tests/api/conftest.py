import pytest

from tests.support.api import Api


@pytest.fixture
def agent(cast):
    return Api(cast.agent)


@pytest.fixture
def approver(cast):
    return Api(cast.approver)
