"""The routes. Every change is a form that is posted and answered by a redirect."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from secrets import token_hex

from flask import Blueprint, abort, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from rulec.api.growing import Study
from rulec.language.printer import dumps
from rulec.learners.tree.session import Session
from rulec.targets.registry import TARGETS, file_name, generate
from rulec.targets.settings import CodeOptions
from rulec.web.forms import form_fields, in_page_words, read_settings
from rulec_runtime.errors import RulecError

_STALE = "That page was out of date, so nothing was {}. This is the present state."


@dataclass
class Workbench:
    """What the server holds between requests. The browser holds nothing, so a reload loses nothing.

    `revision` names the present state, and every form and download repeats it. `last_form` led to that state.
    `typed` is the form of settings as it was last applied.
    """

    study: Study
    revision: str = field(default_factory=token_hex)
    last_form: Mapping[str, str] | None = None
    typed: Mapping[str, str] = field(default_factory=dict)

    def fields(self, sent: Mapping[str, str] | None = None) -> dict[str, str]:
        """The form of settings, as it stands or as it was `sent`. A part that is switched off keeps its values."""
        target = self.study.task.target
        earlier = self.study.session.decisions.earlier if self.study.session else ()
        fields: dict[str, str] = {}
        for settings in (self.study.first_settings, *(checkpoint.settings for checkpoint in earlier)):
            fields |= form_fields(settings, target)
        present = form_fields(self.study.settings, target)
        fields |= {**self.typed, **present, **(sent or {})}
        if "use_costs" not in (sent or present):  # a browser does not send a box that is not ticked
            fields.pop("use_costs", None)
        return fields

    def changed(self, form: Mapping[str, str]) -> None:
        self.revision = token_hex()
        self.last_form = form
        self.study.keep()


def pages(bench: Workbench) -> Blueprint:
    routes = Blueprint("pages", __name__)
    study = bench.study

    @routes.get("/")
    def tree() -> str:
        return _tree_page(bench)

    @routes.get("/settings")
    def settings() -> str:
        return _settings_page(bench)

    @routes.before_request
    def refuse_stale_pages() -> ResponseReturnValue | None:
        """The back button or a second tab must not decide a node, or fetch a model, that the user has not seen."""
        if request.method != "POST":
            is_stale = request.args.get("revision", bench.revision) != bench.revision
            return (_tree_page(bench, _STALE.format("downloaded")), 409) if is_stale else None
        if request.form.to_dict() == bench.last_form:  # a double click, whose first half has done what was asked
            return redirect(url_for(".tree"), 303)
        if request.form.get("revision") != bench.revision:
            return _tree_page(bench, _STALE.format("changed")), 409
        return None

    @routes.post("/settings")
    def start() -> ResponseReturnValue:
        try:
            study.start(read_settings(bench.fields(request.form), study.settings, study.task.target))
        except RulecError as error:
            return _settings_page(bench, in_page_words(str(error)), request.form), 400
        bench.typed = request.form.to_dict()
        bench.changed(request.form.to_dict())
        return redirect(url_for(".tree"), 303)

    @routes.post("/")
    def decide() -> ResponseReturnValue:
        _apply(study.started(), request.form)
        bench.changed(request.form.to_dict())
        return redirect(url_for(".tree"), 303)

    @routes.get("/download/<what>")
    def download(what: str) -> ResponseReturnValue:
        name, text = _file(study, what)
        return send_file(BytesIO(text.encode()), "text/plain", as_attachment=True, download_name=name)

    @routes.errorhandler(RulecError)
    def explain(error: RulecError) -> ResponseReturnValue:
        return _tree_page(bench, str(error)), 400

    return routes


def _tree_page(bench: Workbench, error: str | None = None) -> str:
    if bench.study.session is None:
        return _settings_page(bench, error)
    template = "finished.html" if bench.study.session.done else "question.html"
    return render_template(template, error=error, targets=TARGETS, address=url_for(".tree"))


def _settings_page(bench: Workbench, error: str | None = None, sent: Mapping[str, str] | None = None) -> str:
    return render_template("settings.html", error=error, fields=bench.fields(sent), address=url_for(".settings"))


def _apply(session: Session, form: Mapping[str, str]) -> None:
    actions = {"leaf": session.make_leaf, "undo": session.undo, "restart": session.restart, "finish": session.finish}
    if "split" in form:
        session.split(form["split"])
    elif form.get("choose", "").isdecimal():
        session.choose(int(form["choose"]))
    elif form.get("action") in actions:
        actions[form["action"]]()
    else:
        abort(400)


def _file(study: Study, what: str) -> tuple[str, str]:
    if what == "decisions":
        return "decisions.json", study.started().decisions.text()
    if what == "rows":
        return "rows.csv", study.rows_text()
    if what == "rules":
        return "model.rules", dumps(study.program())
    if what not in TARGETS:
        abort(404)
    return file_name(what, CodeOptions()), generate(study.program(), what, CodeOptions())
