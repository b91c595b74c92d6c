"""Every loop of attempts waits in the same way."""

import asyncio
import time

import pytest

from layout.drivers.awaiting import in_thread
from layout.drivers.connection import Deadline, pause


def test_a_pause_ends_at_the_deadline():
    deadline, began = Deadline(0.05), time.monotonic()
    deadline.pause(60)
    assert deadline.has_passed
    deadline.pause(60)
    assert time.monotonic() - began < 30


def test_a_cancelled_call_stops_at_its_next_pause():
    deadline = Deadline(30)

    def work():
        while not deadline.has_passed:
            pause(0.01)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(in_thread(work), 0.05))
    assert not deadline.has_passed
