"""Packs to check, and the forgeries that someone who held the database, or even the key, could make of them."""

import io
import json

import pytest
from msgspec.structs import replace

from plangate.audit.evidence import pack
from plangate.audit.evidence.export import export
from plangate.audit.evidence.verify import verify
from plangate.common.chain import link
from plangate.common.jsontext import encode
from plangate.common.keys import signing_key
from plangate.runs.core.batches import sealed_message
from tests.support.documents import JOIN, branch, expr, look, plan, select, send, transform

BUSY = plan(
    "start>order>paid:match>pay>both>kind:case:a>each start>flaky:error>sorry>both paid:no_match>no kind:default>other",
    fields={"cents": {"type": "integer"}, "note": {"type": "string", "default": "é\u202e\x00"}},
    order=send({"z": 9007199254740993, "a": {"y": 1.5, "b": [None, True]}}),
    paid=branch("order.value.z > 1"),
    pay=send(expr("start.cents * 2"), guards={"value": {"maximum": 500}}),
    flaky=look(script=["fail", "unknown", "fail"], retries=1),
    sorry=transform(expr("flaky.error.code")),
    both=JOIN,
    kind=select('"a"'),
    each=send(expr("item"), for_each={"items": [1, 2], "max_items": 2}),
)


def exported(cast, plan_id):
    return b"".join(export(cast.auditor, plan_id))


def verified(content):
    return verify(io.BytesIO(content), signing_key().public_key())


def why_not(content):
    with pytest.raises(pack.Unproven) as raised:
        verified(content)
    return str(raised.value)


def forged(content, change):
    """`change` gets the plan's records and the run's batches. Every hash and signature is then made to fit."""
    header, *lines, _ = map(pack.read_line, content.splitlines())
    records = [json.loads(line.text) for line in lines if isinstance(line, pack.RecordLine)]
    batches = [json.loads(line.text) for line in lines if isinstance(line, pack.BatchLine)]
    frozen = [line for line in lines if isinstance(line, pack.FrozenLine)]
    previews = [line for line in lines if isinstance(line, pack.PreviewLine)]
    change(records, batches)
    made, head = [], ""
    for record in records:
        head = link(head, encode(record))
        made.append(pack.RecordLine(head, encode(record).decode()))
        if record["type"] == "froze":
            made.append(frozen.pop(0))
        made += [previews.pop(0)] if record["type"] == "previewed" else []
    made.insert(0, replace(header, head=head))
    started, seq = batches[0]["events"][0], 1
    started["approval"] = head
    head = link(started["digest"], head.encode())
    for batch in batches:
        text = encode(batch | {"seq": seq})
        head = link(head, text)
        made.append(pack.BatchLine(seq, head, text.decode()))
        seq += len(batch["events"])
    made.append(pack.Seal(signing_key().sign(sealed_message(head)).hex()))
    return b"".join(pack.written(made, signing_key()))


def event(batches, of_type, **fields):
    wanted = ({"type": of_type} | fields).items()
    return next(found for batch in batches for found in batch["events"] if wanted <= found.items())
