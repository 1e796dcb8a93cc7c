"""Running `octavo retrain` beside the server."""

import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

from octavo.core.errors import OctavoError


class Retraining:
    """At most one at a time. It stops once its output is closed, as when the server ends."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments = arguments
        self.status: dict[str, Any] = {"state": "idle"}
        self._cancelled = False
        self._starting = threading.Lock()

    def start(self, minutes: float) -> None:
        """Train in the background."""
        with self._starting:
            if self.status["state"] == "running":
                raise OctavoError("A model is being trained already.")
            command = [sys.executable, "-X", "utf8", "-P", "-m", "octavo", "retrain", "--piped"]
            self._cancelled = False
            process = subprocess.Popen(
                [*command, f"--minutes={minutes}", *self.arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                # Ctrl-C on the server would else leave two models' results side by side.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            self.status = {"state": "running", "stage": "Starting", "share": 0}
            threading.Thread(target=self._follow, args=[process], daemon=True).start()

    def cancel(self) -> None:
        """It stops at its next step of training."""
        self._cancelled = True

    def _follow(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        last, outcome, errors = "", "", []
        with process:
            for line in process.stdout:
                if line.startswith('{"stage"'):
                    self.status = {"state": "running", **json.loads(line)}
                    if self._cancelled and self.status["stage"] != "Segmenting":
                        break
                elif line.strip():
                    last = line.strip()
                    outcome = last if last.startswith("Wrote ") else outcome
                    errors += [last.removeprefix("error: ")] * last.startswith("error: ")
        if not process.returncode:
            self.status = {"state": "done", "message": outcome}
        elif self._cancelled and not errors:
            self.status = {"state": "cancelled"}
        else:
            cause = errors[0] if errors else f"it ended with status {process.returncode}: {last}"
            self.status = {"state": "failed", "message": cause}
