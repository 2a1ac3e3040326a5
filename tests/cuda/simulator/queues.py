"""Streams that are as lazy as the driver's may be: work runs only when something waits for it."""

from collections import deque


class Queue:
    def __init__(self, ordinal, is_blocking):
        self.ordinal, self.is_blocking = ordinal, is_blocking
        self.pending = deque()
        self.queued = self.finished = 0
        self.capture = None
        self.follows = frozenset()
        """In a capture, the pieces of its work that come before this stream's next."""

    def add(self, work):
        """`work` is a generator function."""
        if self.capture is not None:
            self.follows |= {len(self.capture.work)}
            self.capture.work.append(work)
        else:
            self.pending.append(work())
            self.queued += 1

    def until(self, count):
        """A generator that runs the first `count` pieces of work."""
        while self.finished < count:
            for _ in self.pending[0]:
                yield
                if self.finished >= count:
                    return
                break
            else:
                self.pending.popleft()
                self.finished += 1

    def wait_for(self, other):
        count = other.queued
        self.add(lambda: other.until(count))


class Capture:
    def __init__(self, origin):
        self.queues, self.work = [origin], []


def at_once(function):
    def work():
        function()
        yield

    return work
