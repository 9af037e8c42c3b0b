"""Groups of flags: a command's parameter whose type is a dataclass becomes one flag per field."""

import functools
import inspect
import types
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

from rulec.cli.outputs import checked_paths
from rulec.learners.registry import METHODS

_PANEL_OF_METHODS = "Options of the methods"
_METAVARS = {str: "TEXT", list: "TEXT", int: "N", float: "NUMBER", Path: "FILE"}


class MethodOptions(dict[str, Any]):
    """As a command's parameter: the flags of all methods, holding those that the user gave."""


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types_of_switches(super().get_params(ctx))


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
            flags = _method_flags() if hints[name] is MethodOptions else _group_flags(hints[name])
            groups[name] = [flag.name for flag in flags]
            parameters += flags
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def run(**typed: Any) -> None:
        with checked_paths(typed) as values:
            for name, members in groups.items():
                given = {member: value for member in members if (value := values.pop(member)) not in (None, [])}
                values[name] = hints[name](**{k: tuple(v) if isinstance(v, list) else v for k, v in given.items()})
            command(**values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _group_flags(group: type) -> list[inspect.Parameter]:
    hints = get_type_hints(group)
    return [_flag(field, hints[field.name], _help(field), group.__name__) for field in fields(group)]


def _method_flags() -> list[inspect.Parameter]:
    """Methods that share an option's name share its flag."""
    uses: dict[str, list[tuple[str, Field[Any], Any]]] = {}
    for method in METHODS.values():
        hints = get_type_hints(method.options)
        for field in fields(method.options):
            if field.metadata:  # a field declared without `option` is for the Python API alone
                uses.setdefault(field.name, []).append((method.name, field, hints[field.name]))
    flags = []
    for shared in uses.values():
        methods_by_help: dict[str, list[str]] = {}
        for method_name, field, _ in shared:
            methods_by_help.setdefault(_help(field), []).append(method_name)
        text = " ".join(f"{', '.join(names)}: {words}" for words, names in methods_by_help.items())
        flags.append(_flag(shared[0][1], shared[0][2], text, _PANEL_OF_METHODS))
    return flags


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
