import time


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        start = time.process_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "the condition never held"
        # A costly look is made less often, or it would take a core from what it waits for.
        time.sleep(min(1, max(0.05, 10 * (time.process_time() - start))))
