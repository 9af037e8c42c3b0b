"""The local server, and the guards that keep other sites out of it."""

import logging
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterable
from colorsys import hls_to_rgb
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from rulec.api.growing import Study
from rulec.base.text import figure_text
from rulec.learners.tree import options
from rulec.web.forms import MAX_GRID_CLASSES, TITLES
from rulec.web.pages import Workbench, pages
from rulec_runtime.errors import RulecError
from rulec_runtime.text import counted, name_text, plain_text

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = (
    "#0072b2 #e69f00 #009e73 #cc79a7 #56b4e9 #d55e00 #d9cc1e #7a5fc0 #8c6239 #8fc95f "
    "#a8204f #8a94a0 #28359b #ffb3a0 #1d5c2e #f032e6 #3fe0d0 #6b6b00 #c9b3ff #ff2e3a"
)
_GOLDEN_TURN = 0.381966  # successive hues stay far apart


def serve(study: Study, port: int, open_browser: bool, announce: Callable[[str], None]) -> None:
    """Answer requests until interrupted."""
    server = local_server(Workbench(study), port)
    address = f"http://{_HOST}:{server.port}/"
    announce(address)
    if open_browser:  # some browsers do not return until they are closed
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


def local_server(bench: Workbench, port: int) -> BaseWSGIServer:
    """Threads keep a browser's idle connections from blocking the server; the lock gives one request its turn."""
    app = create_app(bench)
    lock = threading.Lock()

    def in_turn(environment: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with lock:
            return app(environment, start_response)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise RulecError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
    with listener:
        return make_server(_HOST, port, in_turn, threaded=True, fd=listener.fileno())


def create_app(bench: Workbench) -> Flask:
    app = Flask(__name__)
    # Another name for this address would let that name's site read the pages (DNS rebinding).
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=2**20)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(counted=counted, figure=figure_text, label=plain_text, name=name_text)
    classes = bench.study.task.target.classes
    app.jinja_env.globals.update(bench=bench, study=bench.study, classes=classes, colours=_class_colours(len(classes)))
    app.jinja_env.globals.update(options=options, max_grid=MAX_GRID_CLASSES, titles=TITLES)
    app.before_request(_refuse_other_sites)
    app.after_request(_with_headers)
    app.register_blueprint(pages(bench))
    return app


def _class_colours(count: int) -> list[str]:
    others = (hls_to_rgb(place * _GOLDEN_TURN % 1, (0.35, 0.55, 0.75)[place % 3], 0.6) for place in range(count))
    return [*_COLOURS.split(), *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in others)][:count]


def _refuse_other_sites() -> None:
    """Browsers say where a request comes from, and a page cannot forge these headers."""
    here = request.host_url
    headers = request.headers
    if (
        headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        or headers.get("Origin", here).rstrip("/") != here.rstrip("/")
        or not headers.get("Referer", here).startswith(here)
    ):
        abort(403, "This server answers its own pages only. Type its address into the browser.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
