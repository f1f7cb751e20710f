"""JSON as Plangate holds it: UTF-8, integers of any size, and no NaN or lone surrogate."""

from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = Any
"""None, a bool, an int, a finite float, a str, or a list or str-keyed dict of these."""

JsonObject: TypeAlias = dict[str, Json]

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode
encode_sorted = msgspec.json.Encoder(order="sorted").encode


def same(left: Json, right: Json) -> bool:
    """Whether two values are written alike. Unlike `==`, this tells `true` from `1`."""
    return encode_sorted(left) == encode_sorted(right)
