"""Decompressing a response's body within the size limit.

This is not left to libcurl or httpx, because they accept a compressed stream that ends early.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import brotli
import zstandard

from apps.common.errors import ExecutionError
from apps.outbound.limits import MAX_BODY, too_large
from apps.outbound.local_file import CHUNK_SIZE

ACCEPT_ENCODING = "gzip, deflate, br, zstd"

_MAX_LAYERS = 3
_MAX_STREAMS = 32
_GZIP_MAGIC = b"\x1f\x8b"
_ZLIB_OR_GZIP_HEADER, _NO_HEADER = zlib.MAX_WBITS | 32, -zlib.MAX_WBITS
# zstandard takes no limit on its output, so it is fed in slices. One of this size unpacks to at most 8 MB.
_ZSTD_SLICE = 256


def decompress(body: bytes, content_encoding: str, limit: int = MAX_BODY) -> bytes:
    chunks = (body[start : start + CHUNK_SIZE] for start in range(0, len(body), CHUNK_SIZE))
    return b"".join(decompress_chunks(chunks, content_encoding, limit))


def decompress_chunks(packed: Iterable[bytes], content_encoding: str, limit: int = MAX_BODY) -> Iterator[bytes]:
    """Undoes a Content-Encoding. An unknown name, such as `identity` or a misplaced `utf-8`, means no compression."""
    layers = [name.strip() for name in content_encoding.lower().split(",")]
    if len(layers) > _MAX_LAYERS:
        raise ExecutionError(f"The response is compressed more often than the limit of {_MAX_LAYERS} times.")
    chunks: Iterator[bytes] = filter(None, packed)
    try:
        for name in reversed(layers):
            if name in _DECODERS and (first := next(chunks, b"")):
                chunks = _within(limit, _DECODERS[name](first, chunks))
        yield from chunks
    except (zlib.error, brotli.error, zstandard.ZstdError):
        raise ExecutionError("The response is marked as compressed, but cannot be unpacked.", retryable=True) from None


def _within(limit: int, chunks: Iterator[bytes]) -> Iterator[bytes]:
    size = 0
    for chunk in filter(None, chunks):
        size += len(chunk)
        if size > limit:
            raise too_large()
        yield chunk


def _gzip(packed: bytes, rest: Iterator[bytes], window: int = _ZLIB_OR_GZIP_HEADER) -> Iterator[bytes]:
    for _ in range(_MAX_STREAMS):
        stream = zlib.decompressobj(window)
        while not stream.eof:
            chunk = stream.decompress(packed, CHUNK_SIZE)
            yield chunk
            packed = stream.unconsumed_tail
            if not (chunk or packed or stream.eof):
                packed = _more(rest)
        packed = stream.unused_data
        while len(packed) < len(_GZIP_MAGIC) and (following := next(rest, b"")):
            packed += following
        if not packed.startswith(_GZIP_MAGIC):
            return
    raise ExecutionError(f"The response joins more gzip streams than the limit of {_MAX_STREAMS}.")


def _deflate(packed: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    # Some servers leave out the zlib header, whose low four bits are always 8.
    return _gzip(packed, rest, _ZLIB_OR_GZIP_HEADER if packed[0] & 0x0F == 8 else _NO_HEADER)


def _brotli(packed: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    stream = brotli.Decompressor()
    while not stream.is_finished():
        chunk = stream.process(packed, output_buffer_limit=CHUNK_SIZE)
        yield chunk
        packed = b"" if chunk or stream.is_finished() else _more(rest)


def _zstd(packed: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    slices = (
        chunk[start : start + _ZSTD_SLICE]
        for chunk in chain([packed], rest)
        for start in range(0, len(chunk), _ZSTD_SLICE)
    )
    packed = next(slices)
    for _ in range(_MAX_STREAMS):
        frame = decompressor.decompressobj()
        yield frame.decompress(packed)
        while not frame.eof:
            yield frame.decompress(_more(slices))
        packed = frame.unused_data or next(slices, b"")
        if not packed:
            return
    raise ExecutionError(f"The response joins more zstd frames than the limit of {_MAX_STREAMS}.")


def _compress(packed: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    raise ExecutionError(f"The response is compressed with compress, although only {ACCEPT_ENCODING} were offered.")


def _more(rest: Iterator[bytes]) -> bytes:
    chunk = next(rest, b"")
    if not chunk:
        raise ExecutionError("The compressed response was cut short.", retryable=True)
    return chunk


_DECODERS: dict[str, Callable[[bytes, Iterator[bytes]], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
    "compress": _compress,
}
