"""One result's bake as the panel shows it: being made, partly made, current or outdated."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from .bake_sources import Audit, Host
from .baking import Baking, NeedsTrust
from .child import BridgeError, find_command
from .settings import bake_folder, preferences


class BakeState:
    def __init__(self) -> None:
        self.job: Baking | None = None
        self.audit = Audit()
        self.error = ""  # Why the last job stopped.
        self.needs_trust = False
        self.revision = 0  # Counts the jobs that have ended, for the results that read this one.

    @property
    def busy(self) -> bool:
        return self.job is not None or self.audit.busy

    def summary(self) -> tuple[Any, ...]:
        return self.job and self.job.status, self.audit.frames, self.audit.outdated, self.error

    def start(self, result: Any) -> None:
        self.stop()
        self.job = Baking(bake_folder(result), find_command(preferences().command))
        self.error, self.needs_trust = "", False

    def stop(self) -> None:
        if self.job:
            self.job.close()
            self.revision += 1
        self.job, self.audit = None, Audit()

    def advance(self, result: Any, host: Host, frame: int, seconds: float) -> None:
        """Go on baking, or else checking."""
        try:
            if self.job is None:
                self.audit.advance(bake_folder(result), host, frame, seconds)
            elif self.job.advance(host, seconds):
                self.stop()
        except Exception as error:
            if not isinstance(error, BridgeError):
                traceback.print_exc()
            if self.job is None:
                self.audit = Audit()
                self.audit.outdated = str(error)
                return
            self.stop()
            self.error, self.needs_trust = f"The bake stopped. {error}", isinstance(error, NeedsTrust)
            print(f"Treadle: {result.name}: {self.error}", file=sys.stderr, flush=True)
            if not bake_folder(result).frames():
                result.treadle.use_bake = False
