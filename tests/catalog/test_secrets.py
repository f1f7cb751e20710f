import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from plangate.common.errors import Refusal

SECRET = 's3cr/t "kéy"+?>>~'
NAMED = '[secrets]\nnames = ["SHOP_KEY", "LONGER_KEY"]'


@pytest.fixture
def mask(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    monkeypatch.setenv("LONGER_KEY", f"{SECRET}-and-more")
    return load(NAMED).mask


@pytest.mark.parametrize(
    "written",
    [SECRET, quote(SECRET), quote_plus(SECRET), json.dumps(SECRET)[1:-1], base64.b64encode(SECRET.encode()).decode()],
)
def test_a_secret_is_masked_however_it_is_written(mask, written):
    assert mask(f"<{written}>") == "<[secret:SHOP_KEY]>"


@pytest.mark.parametrize("user", ["a:", "ab:", "abc:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_secret_is_masked_inside_longer_base64(mask, user, encode):
    before, after = mask(encode(f"{user}{SECRET}!".encode()).decode()).split("[secret:SHOP_KEY]")
    assert len(before + after) <= 12


def test_a_secret_that_holds_another_is_masked_whole(mask):
    assert mask(f"{SECRET}-and-more") == "[secret:LONGER_KEY]"


def test_a_secret_too_short_to_mask_is_refused(load, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "e")
    with pytest.raises(Refusal, match="SHOP_KEY has fewer than 6"):
        load(NAMED)
