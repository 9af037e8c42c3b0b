"""Rendering the Jinja templates."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from rulec.language.printer import fingerprint
from rulec_runtime.ir import Program, Sum, Vote


def render(template: str, program: Program, **context: Any) -> str:
    shape = "sum" if isinstance(program.combine, Sum) else "vote" if isinstance(program.combine, Vote) else "list"
    stamp = cache(lambda: fingerprint(program))  # it prints the whole program, and only headers need it
    return _environment().get_template(template).render(context, shape=shape, fingerprint=stamp)


@cache
def _environment() -> Environment:
    loader = FunctionLoader(lambda name: files("rulec_templates").joinpath(name).read_text(encoding="utf-8"))
    return Environment(
        loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
