from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from plangate.plans import lifecycle
from plangate.plans.core.checks import check
from plangate.plans.core.nodes import NODE
from plangate.plans.core.reading import read_document
from tests.language.helpers import FACTS
from tests.support.documents import plan
from tests.support.plans import drafted, refused

NOW = datetime(2031, 5, 1, tzinfo=UTC)


def written(until):
    text = f"nodes:\n  start: {{kind: entry}}\n  w: {{kind: wait, until: {until}}}\nedges: [{{from: start, to: w}}]"
    return read_document(text).document()


@pytest.mark.parametrize(
    ("until", "hours"),
    [
        ("2031-05-01T09:00:00Z", 9),
        ("2031-05-01t09:00:00z", 9),
        ("2031-05-01 09:00:00 +02:00", 7),
        ('"2031-05-01T09:00-03:30"', 12.5),
        ("2031-07-30T00:00:00Z", 90 * 24),
        ("2020-01-01T00:00:00Z", 0),
        ("0001-01-01T00:00:00+14:00", 0),
    ],
)
def test_a_time_means_one_moment_with_or_without_quotes(until, hours):
    document = written(until)
    end = NODE.validate_python(document.nodes["w"]).ends_at(NOW)

    assert check(document, FACTS, now=NOW) == []
    assert (end - NOW, end.tzinfo) == (timedelta(hours=hours), UTC)


@pytest.mark.parametrize("until", ["2031-07-30T00:00:01Z", "9999-12-31T23:59:59-14:00"])
def test_a_time_over_90_days_off_is_one_issue(until):
    (issue,) = check(written(until), FACTS, now=NOW)

    assert (issue.severity, issue.within) == ("blocking", ("until",))
    assert "within 90 days" in issue.fix


def test_a_draft_whose_time_was_too_far_off_can_be_frozen_later(cast):
    draft = drafted(cast, plan("start>w", w={"kind": "wait", "until": "2031-07-31T00:00:00Z"}))

    with time_machine.travel(NOW), refused("blocking_issues"):
        lifecycle.freeze(cast.agent, draft.pk)
    with time_machine.travel(NOW + timedelta(days=1)):
        assert lifecycle.freeze(cast.agent, draft.pk).state == "reviewable"
