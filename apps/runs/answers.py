"""The values that a run keeps until its `wait` steps take them. They are in its row, so the row's lock guards them."""

from collections.abc import Sequence

import msgspec


class Answer(msgspec.Struct, frozen=True):
    """One value for a `wait` step."""

    id: str
    # The path of the step whose resume URL it came to, or of the `wait` step itself. None if it is for any.
    to: str | None
    packed_value: bytes


def pack_answers(answers: Sequence[Answer]) -> bytes | None:
    return msgspec.msgpack.encode(answers) if answers else None


def unpack_answers(packed: bytes | memoryview | None) -> tuple[Answer, ...]:
    return () if packed is None else msgspec.msgpack.decode(packed, type=tuple[Answer, ...])
