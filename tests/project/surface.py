"""The public names, arguments and flags, as plain data."""

import inspect
from importlib import import_module

import typer

import rulec
from rulec.cli.flags import with_flag_groups
from rulec.cli.main import _COMMANDS


def python_surface():
    """For each public name, its parameters; none for what is not a function."""
    names = {f"rulec.{name}": getattr(rulec, name) for name in rulec.__all__}
    names |= {f"rulec.intrees.{name}": getattr(rulec.intrees, name) for name in rulec.intrees.__all__}
    for name, owner in list(names.items()):
        if inspect.isclass(owner):
            own = {member for base in owner.__mro__ if base.__module__.startswith("rulec") for member in vars(base)}
            members = (member for member in sorted(own) if member[0] != "_" and not member.startswith("set_"))
            names |= {f"{name}.{member}": getattr(owner, member) for member in members}
    return {name: _parameters(value) for name, value in names.items()}


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [str(parameter.replace(annotation=parameter.empty)) + _place(parameter) for parameter in parameters]


def _place(parameter):
    return " (keyword)" if parameter.kind is parameter.KEYWORD_ONLY else ""


def command_surface():
    """For each command, its flags and the number of its arguments."""
    app = typer.Typer()
    for name, path in _COMMANDS.items():
        module = import_module(path)
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(with_flag_groups(module.run))
    return dict(_commands("rulec", typer.main.get_command(app)))


def _commands(name, command):
    for own, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {own}", child)
    if not hasattr(command, "commands"):
        spellings = [spelling for own in command.params for spelling in (*own.opts, *own.secondary_opts)]
        flags = sorted(spelling for spelling in spellings if spelling.startswith("-"))
        yield name, [f"arguments: {len(spellings) - len(flags)}", *flags]
