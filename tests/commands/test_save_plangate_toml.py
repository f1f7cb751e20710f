import pytest

from plangate.common import config
from plangate.common.environment import home
from plangate.plans.policy import policy
from tests.support.plans import refused

CLEAN = "[policy]\napprovals = 2\n"


@pytest.fixture
def save():
    def saved(name, text):
        (home() / name).write_bytes(text.encode())
        config.forget()

    yield saved
    for path in home().glob(config.FILE_PATTERN):
        path.unlink()
    config.forget()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plangate.toml", "\ufeff" + CLEAN),
        ("plangate.toml", CLEAN.replace("\n", "  # agreed with finance\r\n")),
        ("plangate.TOML", CLEAN),
    ],
    ids=["BOM", "CRLF and comments", "upper-case suffix"],
)
def test_it_means_the_same_however_it_was_saved(save, name, text):
    save(name, text)
    assert policy().approvals == 2


def test_two_of_them_are_refused(save):
    save("plangate.toml", CLEAN)
    save("plangate.TOML", "")
    with refused("invalid_setting") as raised:
        policy()
    assert "both plangate.TOML and plangate.toml" in raised.value.message
