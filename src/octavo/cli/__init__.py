"""The command line: parses, calls one library function, prints."""

import atexit
import gc
import io
import logging
import sys

from octavo.cli.commands import app
from octavo.cli.terminal import Notes, notes
from octavo.core.errors import OctavoError, Stopped


def main() -> None:
    """Run a command, turning bad input into one line per fault and a non-zero exit."""
    # Searching the libraries' objects for garbage, on loading and on exit, slows a short run.
    gc.set_threshold(100_000)
    # Not after training, where Triton would print what is left as leaks.
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())
    log = logging.getLogger("octavo")
    log.setLevel(logging.INFO)
    log.handlers = [Notes()]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows can't hold every name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(windows_expand_args=False)  # That would take a regular expression for files.
    except Stopped as stop:
        notes.print(str(stop))
        sys.exit(128 + stop.signal_number)
    except OctavoError as error:
        for line in str(error).splitlines():
            log.error(line)
        sys.exit(1)
    except OSError as error:
        log.error("%s: %s; check the path, its rights and the disk", error.filename, error.strerror)
        sys.exit(1)
