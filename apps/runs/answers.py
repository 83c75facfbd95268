"""The values that a run keeps until its `wait` steps take them. They are in its row, so the row's lock guards them."""

from collections.abc import Sequence

import msgspec

from apps.common.errors import Conflict

# Each change writes the whole list again.
MAX_ANSWERS = 1000
MAX_MEGABYTES = 20


class Answer(msgspec.Struct, frozen=True):
    """One value for a `wait` step."""

    id: str
    # The path of the step whose resume URL it came to, or of the `wait` step itself. None if it is for any.
    to: str | None
    packed_value: bytes


def check_room(answers: Sequence[Answer]) -> None:
    if len(answers) > MAX_ANSWERS or sum(len(each.packed_value) for each in answers) > MAX_MEGABYTES * 2**20:
        raise Conflict(
            f"A run keeps at most {MAX_ANSWERS:,} values, of {MAX_MEGABYTES} MB together, for waits that it has not "
            "reached. Send this one again later."
        )


def pack_answers(answers: Sequence[Answer]) -> bytes | None:
    return msgspec.msgpack.encode(answers) if answers else None


def unpack_answers(packed: bytes | memoryview | None) -> tuple[Answer, ...]:
    return () if packed is None else msgspec.msgpack.decode(packed, type=tuple[Answer, ...])
