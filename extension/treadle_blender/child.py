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

from .protocol import VERSION, Array, Geometry, Message, Pipe, Sample, SharedMemory, Stream, encode, vectors_like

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
        self._streamed = range(0)  # The bytes that the child may still be reading.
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
        self._outbox: queue.Queue[bytes | None] = queue.Queue()
        self._written = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._read, self._write)]
        for thread in self._threads:
            thread.start()

    def send(self, kind: str, **fields: Any) -> None:
        """What could block is left to a thread. Blender holds the GIL while it works, so that gets its turn first."""
        line = encode(kind, fields)
        if not self._outbox.unfinished_tasks and self._pipe.has_room_for(line):
            with suppress(OSError):  # The reading thread reports that the child has ended.
                self._pipe.write(line)
            return
        self._written.clear()
        self._outbox.put(line)
        self._written.wait(_HANDOVER_SECONDS)

    def send_sample(self, values: dict[str, Any], objects: dict[str, Sample]) -> None:
        """An array that this child got last time is named, and not sent again."""
        described: Message = {}
        flowing: list[tuple[Message, Stream]] = []
        fresh: list[tuple[Message, Array]] = []
        sent = {}
        for name, (matrix, geometry, streams, normals) in objects.items():
            before = self._sent.get(name, {})
            sent[name] = {key: each for key, each in geometry.items() if key not in streams}
            entries = {key: {"domain": each.domain, "streamed": key in streams} for key, each in geometry.items()}
            fresh += [(entries[key], each.values) for key, each in sent[name].items() if before.get(key) is not each]
            flowing += [(entries[key], stream) for key, stream in streams.items()]
            described[name] = {"matrix": matrix.tolist(), "attributes": entries, "normals": normals}
        forms = [(entry, vectors_like(stream.length)) for entry, stream in flowing]
        rooms = self._samples.reserve(forms + fresh, self._streamed)
        for room, (_, source) in zip(rooms[len(flowing) :], fresh, strict=True):
            np.copyto(room, source)
        self._streamed = (
            range(forms[0][0]["offset"], forms[-1][0]["offset"] + forms[-1][1].nbytes) if forms else range(0)
        )
        self._sent = sent
        self.send("sample", values=values, objects=described, size=self._samples.size, filling=bool(flowing))
        for room, (_, stream) in zip(rooms, flowing, strict=False):
            stream.fill(room)
        if flowing:
            self.send("filled")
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
            while line := self._outbox.get():
                self._pipe.write(line)
                self._outbox.task_done()
                self._written.set()
