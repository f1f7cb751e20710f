"""What a kind of node needs, and mypy can't see."""

import pytest
from django.template.loader import render_to_string

from plangate.catalog.registry import catalog
from plangate.plans.core.nodes import KINDS, NODE
from plangate.review.core.prose.node_words import HANDLE_WORDS, appearance_of
from tests.support.documents import JOIN, branch, select, send, transform

EXAMPLES = {
    "entry": {"kind": "entry"},
    "call": send(),
    "reason": {"kind": "reason", "prompt": "Agree?", "output": True},
    "transform": transform(1),
    "branch": branch("true"),
    "select": select("'a'"),
    "join": JOIN,
    "wait": {"kind": "wait", "seconds": 1},
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_an_icon_and_words_for_its_handles(kind):
    node = NODE.validate_python(EXAMPLES[kind])

    assert f'id="icon-{appearance_of(node, catalog().facts()).icon}"' in render_to_string("parts/icons.html")
    assert set(node.handles) <= HANDLE_WORDS.keys()
