from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from plangate.catalog.retry_after import retry_after


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("120", 120),
        (" 0 ", 0),
        ("1.5", 1.5),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 37),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 37),
        ("Sun Nov  6 08:49:37 1994", 37),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        *((text, None) for text in ("", "soon", "-1", "nan", "inf", "1e9", "²", "Sun, 66 Nov 1994 08:49:37 GMT")),
    ],
)
def test_seconds_and_dates_are_read_by_the_servers_clock(text, seconds):
    assert retry_after({"Retry-After": text, "Date": "Sun, 06 Nov 1994 08:49:00 GMT"}) == seconds


def test_our_own_clock_serves_where_the_server_gives_none():
    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": in_an_hour}) == pytest.approx(3600, abs=60)
    assert retry_after({}) is None
