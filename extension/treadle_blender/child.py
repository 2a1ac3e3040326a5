"""Finding the `treadle` command, and running it as a child that can neither block Blender nor outlive it."""

from __future__ import annotations

import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .protocol import VERSION, Array, Geometry, Message, Pipe, Sample, SharedMemory, Stream

_HOW_TO_FIND = "Install Treadle, then set its Command in Preferences > Add-ons > Treadle, or TREADLE_COMMAND"
_REBUILD = "Run 'treadle blender build' and install the zip that it makes"
_GRACE_SECONDS = 2.0
_HANDOVER_SECONDS = 0.002


class BridgeError(Exception):
    """Something that the artist must mend, worded for the panel."""


class ChildEnded(BridgeError):
    """The process is gone."""


def find_command(preferred: str) -> str:
    """The preference, the variable, the command that built this extension, or one in the usual places."""
    if chosen := preferred or os.environ.get("TREADLE_COMMAND"):
        if found := shutil.which(os.path.expanduser(chosen)):
            return found
        raise BridgeError(f"There is no command at {chosen}\n{_HOW_TO_FIND}")
    builder = Path(__file__).with_name("command.txt")
    places = [builder.read_text("utf-8")] if builder.is_file() else []
    for place in (*places, "treadle", os.path.expanduser("~/.local/bin/treadle")):
        if found := shutil.which(place):
            return found
    raise BridgeError(f"The treadle command was not found\n{_HOW_TO_FIND}")


class Child:
    """A `treadle serve` process. Threads move its messages and touch nothing of Blender's."""

    def __init__(self, command: str, *flags: str) -> None:
        self.heard_at = time.monotonic()
        self.results, self._samples = SharedMemory(), SharedMemory()
        self._greeted = False
        self._sent: dict[str, Geometry] = {}
        handles = (self._samples.handle, self.results.handle)
        options: dict[str, Any]
        if sys.platform == "win32":
            options = {"creationflags": subprocess.CREATE_NO_WINDOW}
        else:  # A session of its own keeps the terminal's Ctrl-C from it.
            options = {"pass_fds": [int(handle) for handle in handles], "start_new_session": True}
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONHOME"}
        try:
            self.process = subprocess.Popen(
                [command, "serve", *handles, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=environment,
                **options,
            )
        except OSError as error:
            self.results.close()
            self._samples.close()
            raise BridgeError(f"{command} cannot be started: {error.strerror}\n{_HOW_TO_FIND}") from None
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        self._pipe = Pipe(self._output.fileno(), self._input.fileno())
        self._inbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._written = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._read, self._write)]
        for thread in self._threads:
            thread.start()

    def send(self, kind: str, **fields: Any) -> None:
        """Blender holds the GIL while it works, so the writing thread is given its turn first."""
        self._written.clear()
        self._outbox.put({**fields, "kind": kind})
        self._written.wait(_HANDOVER_SECONDS)

    def send_sample(self, values: dict[str, Any], objects: dict[str, Sample]) -> None:
        """Answer a `need`. An array that this child got last time is named, and not sent again."""
        described: Message = {}
        fresh: list[tuple[Message, Array | Stream]] = []
        sent = {}
        for name, (matrix, geometry, streams) in objects.items():
            before = self._sent.get(name, {})
            sent[name] = {key: each for key, each in geometry.items() if key not in streams}
            entries = {key: {"domain": each.domain, "streamed": key in streams} for key, each in geometry.items()}
            fresh += [(entries[key], each.values) for key, each in sent[name].items() if before.get(key) is not each]
            fresh += [(entries[key], stream) for key, stream in streams.items()]
            described[name] = {"matrix": matrix.tolist(), "attributes": entries}
        rooms = self._samples.reserve((entry, _like(source)) for entry, source in fresh)
        for room, (_, source) in zip(rooms, fresh, strict=True):
            if isinstance(source, Stream):
                source.fill(room)
            else:
                np.copyto(room, source)
        self._sent = sent
        self.send("sample", values=values, objects=described, size=self._samples.size)
        self.heard_at = time.monotonic()

    def receive(self, seconds: float) -> Message | None:
        """The next message, or None if none comes in time. Raises ChildEnded."""
        try:
            message = self._inbox.get(timeout=max(seconds, 0.0))
        except queue.Empty:
            return None
        if message is None:
            self._inbox.put(None)
            raise ChildEnded(self._how_it_ended())
        self.heard_at = time.monotonic()
        if not self._greeted:
            if message.get("version") != VERSION:
                theirs = message.get("version")
                raise BridgeError(f"The command speaks protocol {theirs}, and this extension {VERSION}\n{_REBUILD}")
            self._greeted = True
        return message

    def close(self, *, kill: bool = False) -> None:
        """End the process: by closing its pipe, which lets an editor keep unsaved work, or else by force."""
        self._outbox.put(None)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0 if kill else _GRACE_SECONDS)
        self.process.kill()
        self.process.wait()
        for thread in self._threads:
            thread.join(_GRACE_SECONDS)
        self.results.close()
        self._samples.close()

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)
        status = self.process.returncode or 0
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return how if self._greeted else f"{how} on starting; the system console has its message"

    def _read(self) -> None:
        with suppress(OSError), self._output:
            for message in self._pipe.messages():
                self._inbox.put(message)
        self._inbox.put(None)

    def _write(self) -> None:
        with suppress(OSError), self._input:
            while message := self._outbox.get():
                self._pipe.send(**message)
                self._written.set()


def _like(source: Array | Stream) -> Array:
    return np.broadcast_to(np.float32(0), (source.length, 3)) if isinstance(source, Stream) else source
