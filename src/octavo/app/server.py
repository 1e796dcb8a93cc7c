"""The local server: its guard, its routes, and the page's files."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import uvicorn
from fastapi import APIRouter, Body, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from octavo.app.desk import Conflict, Desk
from octavo.app.readers import Booth
from octavo.app.retraining import Retraining
from octavo.core.errors import OctavoError
from octavo.io.reviews import Verdict, to_lists

PAGE = Path(__file__).parent / "page"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
HOST = "127.0.0.1"
MAX_BYTES = 64 * 2**20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
Lines = list[list[float | None]]


class Edit(BaseModel):
    """A B-scan as the page shows it."""

    revision: int
    lines: Lines
    cover: list[int]
    verdict: Verdict | None
    corrected: bool


class Redraw(BaseModel):
    """Points, as column and row, through which a boundary is to go."""

    lines: Lines
    boundary: int
    points: list[tuple[float, float]]


class Centre(BaseModel):
    """A B-scan and a column."""

    revision: int
    centre: tuple[float, float] | None


class Rating(BaseModel):
    """A reader's answer."""

    revision: int
    realistic: bool


def _greys(picture: Any) -> Response:
    return Response(picture.tobytes(), media_type="application/octet-stream")


def desk_routes(desk: Desk, retraining: Retraining) -> APIRouter:
    """For correcting results."""
    routes = APIRouter(prefix="/api")

    @routes.get("/queue")
    def queue() -> Response:
        return JSONResponse({"grader": desk.grader, "scans": desk.queue()})

    @routes.get("/suggestions")
    def suggestions() -> Any:
        return desk.suggestions(10)

    @routes.get("/scans/{scan}/map")
    def thickness(scan: int) -> Response:
        return JSONResponse(desk.map(scan))

    @routes.put("/scans/{scan}/centre")
    def move_centre(scan: int, said: Centre) -> int:
        return desk.move_centre(scan, said.revision, said.centre)

    @routes.get("/scans/{scan}/{bscan}")
    def read(scan: int, bscan: int) -> Response:
        return JSONResponse(desk.bscan(scan, bscan))

    @routes.get("/scans/{scan}/{bscan}/greys")
    def greys(scan: int, bscan: int) -> Response:
        return _greys(desk.open(scan, bscan).pixels[bscan])

    @routes.put("/scans/{scan}/{bscan}")
    def save(scan: int, bscan: int, edit: Edit) -> int:
        lines = np.array(edit.lines, np.float32)
        return desk.save(
            scan, bscan, edit.revision, lines, edit.cover, edit.verdict, edit.corrected
        )

    @routes.post("/scans/{scan}/{bscan}/redraw")
    def redraw(scan: int, bscan: int, asked: Redraw) -> Response:
        lines, points = np.array(asked.lines, np.float32), np.array(asked.points)
        return JSONResponse(to_lists(desk.redraw(scan, bscan, lines, asked.boundary, points)))

    @routes.get("/retraining")
    def status() -> Any:
        return retraining.status

    @routes.post("/retraining")
    def start(minutes: Annotated[float, Body(embed=True), Field(gt=0, le=1440)]) -> None:
        retraining.start(minutes)

    @routes.delete("/retraining")
    def cancel() -> None:
        retraining.cancel()

    return routes


def booth_routes(booth: Booth) -> APIRouter:
    """For a reader study."""
    routes = APIRouter(prefix="/api")

    def known(picture: int) -> int:
        if not 0 <= picture < len(booth.pictures):
            raise ValueError(f"no picture {picture}")
        return picture

    @routes.get("/ratings")
    def ratings() -> Any:
        return {**booth.state(), "shape": booth.pictures.shape[1:]}

    @routes.get("/pictures/{picture}")
    def greys(picture: int) -> Response:
        return _greys(booth.pictures[known(picture)])

    @routes.put("/ratings/{picture}")
    def rate(picture: int, rating: Rating) -> int:
        return booth.rate(known(picture), rating.realistic, rating.revision)

    return routes


def application(routes: APIRouter, start: str, token: str, port: int) -> FastAPI:
    """Every path starts with the token, so the page's own requests carry it without a cookie."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    hosts = {f"{HOST}:{port}", f"localhost:{port}"}
    files = {path.name: path for path in PAGE.iterdir()}

    @app.middleware("http")
    async def guard(request: Request, go_on: Callable[[Request], Awaitable[Response]]) -> Response:
        host, given = request.headers.get("host", ""), request.scope["path"][1:].partition("/")[0]
        own = host in hosts and request.headers.get("origin", f"http://{host}") == f"http://{host}"
        if not (own and secrets.compare_digest(given.encode(errors="replace"), token.encode())):
            response = _fault(403, "Open the address that `octavo review` printed.")
        elif int(request.headers.get("content-length", 0)) > MAX_BYTES:
            response = _fault(413, "That is too large to be one B-scan's labels.")
        else:
            response = await go_on(request)
        response.headers.update(HEADERS)
        return response

    def explain(request: Request, error: Exception) -> Response:
        if isinstance(error, OSError):
            return _fault(507, f"{error.strerror}; check the disk and the folder's rights.")
        return _fault(409 if isinstance(error, Conflict) else 400, str(error))

    for kind in (OctavoError, OSError, ValueError, OverflowError):
        app.add_exception_handler(kind, explain)
    app.include_router(routes, prefix=f"/{token}")

    @app.get(f"/{token}/{{name:path}}")
    def page(name: str) -> Response:
        if not (path := files.get(name or start)):
            return _fault(404, "There is no such page.")
        return Response(path.read_bytes(), media_type=TYPES[path.suffix])

    return app


def _fault(status: int, message: str) -> Response:
    return JSONResponse({"detail": message}, status)


def serve(routes: APIRouter, start: str, port: int, ready: Callable[[str], None]) -> None:
    """Listen on the loopback until Ctrl-C. `ready` is given the address."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise OctavoError(f"port {port} can't be used; give another, or leave it out") from error
    with listener:
        # Without this, each small answer waits 40 ms for the one before to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        config = uvicorn.Config(application(routes, start, token, port), log_level="warning")
        ready(f"http://{HOST}:{port}/{token}/")
        uvicorn.Server(config).run([listener])
