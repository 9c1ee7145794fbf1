"""Builds the Typer application from the commands and the options that Spec declares."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Annotated, Any

import typer

from regcli import __version__
from regcli.cli.commands import COMMANDS
from regcli.cli.help import Command
from regcli.cli.output import FORMATS, Output
from regcli.core import progress
from regcli.core.options import values
from regcli.core.options.groups import FITTING
from regcli.core.options.registry import METHODS, SOLVERS
from regcli.core.options.request import comma_lists
from regcli.core.options.spec import DEFAULTS, OPTIONS, flag_of, options_of

_HELP = """Regression on CSV files: fit, validate and predict in one command.

\b
regcli fit data.csv --method ridge --lambda 0.5
regcli cv data.csv --k 5 -o best.json
regcli predict best.json new.csv
"""
_DATA = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[DATA]...", help="Files with the same columns; '-' or nothing reads standard input."
    ),
]
_SAVED = "saved with -o; '-' reads standard input."
_ARGUMENTS = {
    "model": Annotated[str, typer.Argument(metavar="MODEL", help=f"A file {_SAVED}")],
    "models": Annotated[list[str], typer.Argument(metavar="MODEL...", help=f"Files {_SAVED}")],
    "hypotheses": Annotated[
        list[str], typer.Argument(metavar="HYPOTHESES", help="Equations of terms, such as 'a = 0, b = 2*c'.")
    ],
    "data": _DATA,
}


def _option(
    name: str,
    kind: Any,
    flags: Sequence[str],
    help: str,
    panel: str,
    metavar: str,
    choices: Sequence[str] = (),
) -> inspect.Parameter:
    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    info = typer.Option(
        *filter(None, flags),
        help=help,
        rich_help_panel=panel,
        metavar=metavar or None,
        autocompletion=complete if choices else None,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        annotation=Annotated[kind, info],
        default=False if kind is bool else None,
    )


def _parameters(command: str) -> Iterator[inspect.Parameter]:
    """Values arrive as strings: Spec parses them, as it does for Python callers."""
    wanted = inspect.signature(COMMANDS[command]).parameters
    for name in filter(wanted.__contains__, _ARGUMENTS):
        default = None if name == "data" else inspect.Parameter.empty
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=_ARGUMENTS[name], default=default
        )
    text = str | None
    for name, field in options_of(command).items():
        option, default = OPTIONS[field], DEFAULTS.value(field)
        combines = option.is_repeatable or name in comma_lists(command)
        kind = bool if option.parse is values.flag else list[str] | None if combines else text
        choices = {"method": list(METHODS), "solver": ["auto", *SOLVERS]}.get(field, option.choices)
        help = option.help + (f" Default: {default}." if default else "")
        yield _option(name, kind, [option.short, flag_of(name)], help, option.panel, option.metavar, choices)
    if command in FITTING:
        yield _option(
            "output",
            text,
            ["-o", "--output"],
            "Save the model; '-' writes it in place of the report.",
            "Output",
            "FILE",
        )
    if command in (*FITTING, "explain", "corr", "show"):
        yield _option("no_plot", bool, ["--no-plot"], "Leave out the plots.", "Plots", "")
        yield _option(
            "plot_file",
            text,
            ["--plot-file"],
            "Also draw them in a .png, .svg or .pdf file.",
            "Plots",
            "FILE",
        )
        for name, what in (("title", "title"), ("xlabel", "x label"), ("ylabel", "y label")):
            yield _option(name, text, [f"--{name}"], f"The first plot's {what}.", "Plots", "TEXT")
    elif command != "predict":
        yield _option("no_plot", bool, ["--no-plot"], "", "", "")
    if command == "show":
        forms = ("equation", "sql", "python")
        yield _option("as_", text, ["--as"], f"Export as {', '.join(forms)}.", "Output", "NAME", forms)
    usual = "csv" if command == "predict" else "table"
    yield _option(
        "format", text, ["--format"], f"{', '.join(FORMATS)}. Default: {usual}.", "Output", "NAME", FORMATS
    )
    yield _option("json", bool, ["--json"], "Short for --format json.", "Output", "")


def _callback(command: str, with_options: bool) -> Callable[..., None]:
    def callback(**given: Any) -> None:
        output = Output(
            **{field.name: given.pop(field.name) for field in fields(Output) if field.name in given}
        )
        given |= {name: ",".join(given[name]) for name in comma_lists(command) if given.get(name)}
        arguments = {name: given.pop(name) or () for name in _ARGUMENTS if name in given}
        other_inputs = [str(path) for path in (given.get("test"), arguments.get("model")) if path]
        output.check([*(arguments.get("data") or ["-"]), *other_inputs])
        with progress.task("Working", None):  # so that even a step that cannot count its work shows the time
            COMMANDS[command](**arguments, options=given, output=output)

    parameters = list(_parameters(command)) if with_options else []
    callback.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return callback


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"regcli {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    """With a single command, the app is that command, and starts faster for not declaring the others."""
    commands, settings = list(commands), {"help_option_names": ["-h", "--help"]}
    is_whole = len(commands) > 1
    with_options = not is_whole or "_REGCLI_COMPLETE" in os.environ
    app = typer.Typer(
        help=_HELP,
        add_completion=is_whole,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings=settings,
    )
    if is_whole:
        app.callback()(_root)
    for name in commands:
        summary, _, rest = (inspect.getdoc(COMMANDS[name]) or "").partition("\n\n")
        declare = app.command(
            name, cls=Command, help=f"{summary}\n\n\b\n{rest}", short_help=summary, context_settings=settings
        )
        declare(_callback(name, with_options))
    return app


def invoke(arguments: list[str]) -> Any:
    if arguments and arguments[0] in COMMANDS:
        return build_app(arguments[:1])(
            arguments[1:], prog_name=f"regcli {arguments[0]}", standalone_mode=False
        )
    return build_app()(arguments or ["--help"], prog_name="regcli", standalone_mode=False)
