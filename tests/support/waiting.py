import time


def until(condition, *, seconds=60):
    """Returns the condition's first true value. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"still not true after {seconds} s: {condition}"
        # One that runs a command would otherwise take a whole core from what it waits for.
        time.sleep(min(0.05 + 2 * (time.monotonic() - began), 1.5))
