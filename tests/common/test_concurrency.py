import asyncio
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from apps.common.concurrency import AccountSlots, LoopThrottle


def fill(slots, account_id):
    """Takes all that the account may, and returns how many it then holds."""
    while slots.has_room(account_id):
        slots.take(account_id)
    return slots.held[account_id]


def test_each_busy_account_takes_half_of_what_is_free():
    slots = AccountSlots(16)
    assert [fill(slots, account_id) for account_id in "abcdef"] == [8, 4, 2, 1, 1, 0]


def test_a_released_slot_makes_room_again():
    slots = AccountSlots(4)
    fill(slots, "a")
    assert slots.full_accounts() == ["a"]
    slots.release("a")
    assert slots.full_accounts() == []


def test_an_idle_account_is_forgotten():
    slots = AccountSlots(4)
    slots.take("a")
    slots.release("a")
    assert (dict(slots.held), slots.taken) == ({}, 0)


def test_a_copy_starts_the_same_and_changes_alone():
    slots = AccountSlots(10)
    slots.take("a")
    copy = slots.copy()
    assert fill(copy, "a") == 5
    assert (slots.held["a"], slots.taken) == (1, 1)


@given(st.integers(1, 8), st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), max_size=60))
def test_the_capacity_is_never_exceeded(capacity, moves):
    slots = AccountSlots(capacity)
    for account_id, takes in moves:
        if takes and slots.has_room(account_id):
            slots.take(account_id)
        elif not takes and slots.held[account_id]:
            slots.release(account_id)
        assert slots.taken == slots.held.total() <= capacity


def test_a_throttle_lets_accounts_take_turns_and_other_work_in_between():
    done = []

    async def scenario():
        throttle = LoopThrottle(per_iteration=2)
        for number in range(5):
            throttle.call_in_turn("busy", partial(done.append, f"busy {number}"))
        throttle.call_in_turn("quiet", partial(done.append, "quiet"))
        while "busy 4" not in done:
            await asyncio.sleep(0)
            done.append("|")

    asyncio.run(scenario())
    assert " ".join(done).strip("| ") == "busy 0 quiet | busy 1 busy 2 | busy 3 busy 4"
