"""The `rulec` command."""

import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

import rulec
from rulec.cli.flags import Command, Group, with_flag_groups
from rulec.cli.process import checked_output, stopping_cleanly
from rulec.cli.terminal import Exit, notice, showing_progress
from rulec.language.problems import LanguageError
from rulec_runtime.errors import RulecError, RulecWarning

# Each module has a function `run` or, for a command with sub-commands, a Typer `app`.
_COMMANDS = {
    "build": "rulec.cli.build",
    "screen": "rulec.cli.screen",
    "learn": "rulec.cli.learn",
    "import": "rulec.cli.import_model",
    "check": "rulec.cli.check",
    "predict": "rulec.cli.predict",
    "contributions": "rulec.cli.contributions",
    "compile": "rulec.cli.compile",
    "verify": "rulec.cli.verify",
    "diff": "rulec.cli.diff",
    "refresh": "rulec.cli.refresh",
    "evaluate": "rulec.cli.evaluate",
    "measure": "rulec.cli.measure",
    "explain": "rulec.cli.explain",
    "cover": "rulec.cli.cover",
    "compare": "rulec.cli.compare",
    "merge": "rulec.cli.merge",
    "report": "rulec.cli.report",
    "grow": "rulec.cli.grow",
    "intrees": "rulec.cli.intrees",
}


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rulec {rulec.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Learn a few readable rules, and compile them to Python, SQL, Java, R, C, JavaScript or PMML."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    notice(f"warning: {message}")


def _app(arguments: list[str]) -> typer.Typer:
    """Only the command that is asked for is loaded."""
    app = typer.Typer(
        cls=Group,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        module = import_module(_COMMANDS[name])
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name, cls=Command)(with_flag_groups(module.run))
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with stopping_cleanly(), checked_output(), warnings.catch_warnings(), showing_progress():
            app = _app(arguments)
            warnings.simplefilter("always", RulecWarning)
            warnings.showwarning = _show_warning
            app(arguments, prog_name="rulec")
    except LanguageError as error:
        notice(str(error))
    except RulecError as error:
        notice(f"error: {error}")
    except OSError as error:
        notice(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    sys.exit(Exit.BAD_INPUT)
