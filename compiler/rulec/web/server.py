"""The local server, and the guards that keep other sites out of it."""

import logging
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from rulec.api.growing import Study
from rulec.base.text import figure_text
from rulec.learners.tree import options
from rulec.web.colours import class_colours
from rulec.web.forms import MAX_GRID_CLASSES, TITLES
from rulec.web.pages import pages
from rulec.web.workbench import Workbench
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
    app, lock = create_app(bench), threading.Lock()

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
    app.jinja_env.globals.update(bench=bench, study=bench.study, classes=classes, colours=class_colours(len(classes)))
    app.jinja_env.globals.update(options=options, max_grid=MAX_GRID_CLASSES, titles=TITLES)
    app.before_request(_refuse_other_sites)
    app.after_request(_with_headers)
    app.register_blueprint(pages(bench))
    return app


def _refuse_other_sites() -> None:
    """Browsers say where a request comes from, and a page cannot forge these headers."""
    own, headers = request.host_url, request.headers
    if (
        headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        or headers.get("Origin", own).rstrip("/") != own.rstrip("/")
        or not headers.get("Referer", own).startswith(own)
    ):
        abort(403, "This server answers its own pages only. Type its address into the browser.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
