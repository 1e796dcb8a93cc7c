"""A review server for tests and benchmarks, and a browser to look at it with."""

import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


class Server:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()

    def ask(self, path, method="GET", body=None, **headers):
        """The status, and JSON or bytes. `path` is a whole address, or one under api/."""
        address = path if path.startswith("http") else f"{self.address}api/{path}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            address, data, {"Content-Type": "application/json", **headers}, method=method
        )
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(content) if is_json else content


@contextmanager
def serving(folder, grader="one"):
    words = [sys.executable, "-m", "octavo", "review", folder, "--no-browser", "--grader", grader]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()
