"""The routes. Every change is a form that is posted and answered by a redirect."""

from collections.abc import Mapping
from io import BytesIO

from flask import Blueprint, abort, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from rulec.language.printer import dumps
from rulec.learners.tree.decisions import Decisions
from rulec.learners.tree.session import Session
from rulec.targets.registry import TARGETS, file_name, generate
from rulec.targets.settings import Code
from rulec.web.forms import form_fields, read_settings
from rulec.web.workbench import Workbench
from rulec_runtime.errors import RulecError

_STALE = "That page was out of date, so nothing was changed. This is the present state."


def pages(bench: Workbench) -> Blueprint:
    routes = Blueprint("pages", __name__)

    @routes.get("/")
    def tree() -> str:
        return _tree_page(bench)

    @routes.get("/settings")
    def settings() -> str:
        return _settings_page(bench)

    @routes.before_request
    def refuse_stale_forms() -> ResponseReturnValue | None:
        """A double click, the back button or a second tab must not decide a node that the user has not seen."""
        if request.method == "POST" and request.form.get("revision") != bench.revision:
            return _tree_page(bench, _STALE), 409
        return None

    @routes.post("/settings")
    def start() -> ResponseReturnValue:
        target = bench.task.target
        try:
            bench.start(Decisions(target, read_settings(request.form, bench.settings, target)))
        except RulecError as error:
            return _settings_page(bench, str(error), request.form), 400
        return redirect(url_for(".tree"), 303)

    @routes.post("/")
    def decide() -> ResponseReturnValue:
        _apply(bench.started(), request.form)
        bench.changed()
        return redirect(url_for(".tree"), 303)

    @routes.get("/download/<what>")
    def download(what: str) -> ResponseReturnValue:
        name, text = _file(bench.started(), what)
        return send_file(BytesIO(text.encode()), "text/plain", as_attachment=True, download_name=name)

    @routes.errorhandler(RulecError)
    def explain(error: RulecError) -> ResponseReturnValue:
        return _tree_page(bench, str(error)), 400

    return routes


def _tree_page(bench: Workbench, error: str | None = None) -> str:
    if bench.session is None:
        return _settings_page(bench, error)
    template = "finished.html" if bench.session.done else "question.html"
    return render_template(template, bench=bench, error=error, targets=TARGETS)


def _settings_page(bench: Workbench, error: str | None = None, typed: Mapping[str, str] | None = None) -> str:
    fields = typed or form_fields(bench.settings, bench.task.target)
    return render_template("settings.html", bench=bench, error=error, fields=fields)


def _apply(session: Session, form: Mapping[str, str]) -> None:
    actions = {"leaf": session.make_leaf, "undo": session.undo, "finish": session.finish}
    if "split" in form:
        session.split(form["split"])
    elif form.get("choose", "").isdecimal():
        session.choose(int(form["choose"]))
    elif form.get("action") in actions:
        actions[form["action"]]()
    else:
        abort(400)


def _file(session: Session, what: str) -> tuple[str, str]:
    if what == "decisions":
        return "decisions.json", session.decisions.text()
    if what == "rules":
        return "model.rules", dumps(session.program)
    if what not in TARGETS:
        abort(404)
    return file_name(what, Code()), generate(session.program, what, Code())
