"""Bounds the size of a server's answers. The SDK can bound an SSE event, but not a JSON body or a line of stdio."""

import codecs
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from encodings import utf_8
from typing import Any

import anyio
import httpx2

from plangate.catalog import http_client
from plangate.common.limits import MIB

_ENCODING = "plangate_bounded_lines"
_on_excess: ContextVar[Callable[[str], None]] = ContextVar("on_excess")


def _excess() -> str:
    return f"its answer has over {http_client.MOST_ANSWER_BYTES // MIB} MiB, too much to read"


async def bound_body(response: httpx2.Response) -> None:
    """A response hook. It wraps the method through which every reader gets the decompressed body."""
    unbounded = response.aiter_bytes

    async def bounded() -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(unbounded()) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > http_client.MOST_ANSWER_BYTES:
                    # After any other error, the SDK would ask for the rest of a stream.
                    raise httpx2.SSEError(_excess())
                yield chunk

    response.aiter_bytes = bounded  # type: ignore[assignment]


def bounded_encoding(on_excess: Callable[[str], None]) -> str:
    """The name of a UTF-8 codec that ends the stream at a line that is too long, for the tasks that this one starts.

    The SDK's stdio transport lets only its decoder see a line before the line is whole.
    """
    _on_excess.set(on_excess)
    return _ENCODING


class _Decoder(utf_8.IncrementalDecoder):
    _line_bytes = 0

    def decode(self, chunk: Any, final: bool = False) -> str:
        _, newline, unfinished = chunk.rpartition(b"\n")
        self._line_bytes = len(unfinished) + (0 if newline else self._line_bytes)
        if self._line_bytes > http_client.MOST_ANSWER_BYTES:
            _on_excess.get()(_excess())
            raise anyio.EndOfStream
        return super().decode(chunk, final)


_CODEC = codecs.CodecInfo(utf_8.encode, utf_8.decode, incrementaldecoder=_Decoder)
codecs.register({_ENCODING: _CODEC}.get)
