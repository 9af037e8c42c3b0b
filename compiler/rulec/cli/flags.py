"""Groups of flags: a command's parameter whose type is a dataclass becomes one flag per field."""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

from rulec.cli.outputs import checked_paths
from rulec.learners.registry import DEFAULT_METHOD, METHODS, Method

_PANEL_OF_METHODS = "Options of the method"
_PANELS = {"ColumnOptions": "Columns", "CodeOptions": "Code"}
_COMMON = ("ban", "increasing", "decreasing", "max_flagged", "positive_class", "reasons", "start_from")
_METAVARS = {str: "TEXT", list: "TEXT", int: "N", float: "NUMBER", Path: "FILE"}


class MethodOptions(dict[str, Any]):
    """As a command's parameter: the flags of all methods, holding those that the user gave."""


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_switches(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if set(args).intersection(ctx.help_option_names):
            words = [word for argument in args for word in argument.split("=", 1)]
            self._show_flags_of(
                [METHODS[name] for flag, name in pairwise(words) if "method" in flag and name in METHODS]
            )
        return super().parse_args(ctx, args)

    def _show_flags_of(self, methods: list[Method]) -> None:
        """Without a method, only the most common of the default's."""
        flags: list[Any] = [flag for flag in self.params if getattr(flag, "rich_help_panel", "") == _PANEL_OF_METHODS]
        shown = {
            field.name: field for method in methods or [METHODS[DEFAULT_METHOD]] for field in _flagged(method.options)
        }
        for flag in flags:
            flag.hidden = flag.name not in (shown if methods else _COMMON)
            flag.help = "" if flag.hidden else _help(shown[flag.name])
        if flags:
            self.epilog = f"For all the options of a method: rulec {self.name} --method NAME --help"


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_switches(super().get_params(ctx))


def _without_types_of_switches(parameters: list[Any]) -> list[Any]:
    """A switch takes no value, so its help shows none."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    hints = get_type_hints(command, include_extras=True)
    parameters: list[inspect.Parameter] = []
    groups: dict[str, list[str]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if hints[name] is MethodOptions or is_dataclass(hints[name]):
            taken = {flag.name for flag in parameters}
            flags = _method_flags(taken) if hints[name] is MethodOptions else _group_flags(hints[name])
            groups[name] = [flag.name for flag in flags]
            parameters += flags
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**typed: Any) -> None:
        with checked_paths(typed) as values:
            for name, members in groups.items():
                given = {member: value for member in members if (value := values.pop(member)) not in (None, [])}
                values[name] = hints[name](**{member: _as_option(value) for member, value in given.items()})
            command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _as_option(value: Any) -> Any:
    """Methods may share a flag that is a count to one of them."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return tuple(value) if isinstance(value, list) else value


def _flagged(group: type) -> list[Field[Any]]:
    """A field that is declared without `option` is for the Python API alone."""
    return [field for field in fields(group) if field.metadata]


def _group_flags(group: type) -> list[inspect.Parameter]:
    hints, panel = get_type_hints(group), _PANELS.get(group.__name__, group.__name__)
    return [_flag(field, hints[field.name], _help(field), panel) for field in _flagged(group)]


def _method_flags(taken: set[str]) -> list[inspect.Parameter]:
    """Methods that share an option's name share its flag, which takes fractions if any of them does."""
    flags: dict[str, inspect.Parameter] = {}
    for method in METHODS.values():
        hints = get_type_hints(method.options)
        for field in _flagged(method.options):
            if field.name not in flags or float in (hints[field.name], *get_args(hints[field.name])):
                flags[field.name] = _flag(field, hints[field.name], _help(field), _PANEL_OF_METHODS)
    return [flag for name, flag in flags.items() if name not in taken]


def _help(field: Field[Any]) -> str:
    unset = field.default is None or field.default is False or field.default in ((), "")
    return str(field.metadata["help"]) + ("" if unset else f" (default: {field.default})")


def _flag(field: Field[Any], hint: Any, help: str, panel: str) -> inspect.Parameter:
    hint = field.metadata["typed_as"] or hint
    if isinstance(hint, types.UnionType):
        hint = get_args(hint)[0]
    if get_origin(hint) is tuple:
        hint = list[get_args(hint)[0]]  # type: ignore[misc]
    spelling = field.metadata["flag"] or "--" + field.name.replace("_", "-")
    if hint is bool and field.default:
        spelling += "/--no-" + spelling[2:]
    metavar = _METAVARS.get(get_origin(hint) or hint)
    option = typer.Option(spelling, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)
    annotation = Annotated[hint | None, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
