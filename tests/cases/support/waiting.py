"""Waits for what another process does."""

import time


def until(condition, seconds=60):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition.__qualname__} was still false after {seconds} s"
        time.sleep(0.05)
    return result
