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
_TEXT = str | None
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
    help: str,
    panel: str,
    metavar: str = "",
    choices: Sequence[str] = (),
    flags: Sequence[str] = (),
) -> inspect.Parameter:
    """Declare an option to Typer. Unless its `flags` are given, it is typed as its name is, with dashes."""

    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    info = typer.Option(
        *(flags or [f"--{name.replace('_', '-')}"]),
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


def _parameters(command: str) -> list[inspect.Parameter]:
    """Return all that a command takes, in the order in which its help lists it."""
    return [*_arguments(command), *_spec_options(command), *_output_options(command)]


def _arguments(command: str) -> Iterator[inspect.Parameter]:
    taken = inspect.signature(COMMANDS[command]).parameters
    for name, annotation in _ARGUMENTS.items():
        if name in taken:
            default = None if name == "data" else inspect.Parameter.empty
            yield inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
            )


def _spec_options(command: str) -> Iterator[inspect.Parameter]:
    """Declare the options of Spec. Values stay strings, which Spec parses as it does for Python callers."""
    for name, field in options_of(command).items():
        option = OPTIONS[field]
        kind: Any
        if option.parse is values.flag:
            kind = bool
        elif option.is_repeatable or name in comma_lists(command):
            kind = list[str] | None
        else:
            kind = _TEXT
        default = DEFAULTS.value(field)
        help = f"{option.help} Default: {default}." if default else option.help
        choices = {"method": list(METHODS), "solver": ["auto", *SOLVERS]}.get(field, option.choices)
        flags = [option.short, flag_of(name)] if option.short else [flag_of(name)]
        yield _option(name, kind, help, option.panel, option.metavar, choices, flags)


def _output_options(command: str) -> Iterator[inspect.Parameter]:
    """Declare the options that only the command line has: where results go, and in what form."""
    if command in FITTING:
        help = "Save the model; '-' writes it in place of the report."
        yield _option("output", _TEXT, help, "Output", "FILE", flags=["-o", "--output"])
    if command in (*FITTING, "explain", "corr", "show"):
        yield _option("no_plot", bool, "Leave out the plots.", "Plots")
        yield _option("plot_file", _TEXT, "Also draw them in a .png, .svg or .pdf file.", "Plots", "FILE")
        yield _option("title", _TEXT, "The first plot's title.", "Plots", "TEXT")
        yield _option("xlabel", _TEXT, "The first plot's x label.", "Plots", "TEXT")
        yield _option("ylabel", _TEXT, "The first plot's y label.", "Plots", "TEXT")
    elif command != "predict":
        yield _option("no_plot", bool, help="", panel="")  # accepted, though help does not list it
    if command == "show":
        forms = ("equation", "sql", "python")
        yield _option("as_", _TEXT, f"Export as {', '.join(forms)}.", "Output", "NAME", forms, flags=["--as"])
    usual = "csv" if command == "predict" else "table"
    yield _option("format", _TEXT, f"{', '.join(FORMATS)}. Default: {usual}.", "Output", "NAME", FORMATS)
    yield _option("json", bool, "Short for --format json.", "Output")


def _run(command: str, given: dict[str, Any]) -> None:
    """Sort what was typed into the output's options, the arguments and Spec's options; then run."""
    from regcli.numerics.startup import defer_unused_numpy_modules

    defer_unused_numpy_modules()
    output_names = [field.name for field in fields(Output) if field.name in given]
    output = Output(**{name: given.pop(name) for name in output_names})
    for name in comma_lists(command):
        if given.get(name):
            given[name] = ",".join(given[name])
    arguments = {name: given.pop(name) or () for name in _ARGUMENTS if name in given}
    other_inputs = [str(path) for path in (given.get("test"), arguments.get("model")) if path]
    output.check([*(arguments.get("data") or ["-"]), *other_inputs])
    with progress.task("Working", None):  # so that even a step that cannot count its work shows the time
        COMMANDS[command](**arguments, options=given, output=output)


def _callback(command: str, with_options: bool) -> Callable[..., None]:
    """Return a function that runs a command, with the signature that Typer reads its options from."""

    def callback(**given: Any) -> None:
        _run(command, given)

    parameters = _parameters(command) if with_options else []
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
    """Build the application. With one command it is that command, and starts faster for it."""
    commands = list(commands)
    settings = {"help_option_names": ["-h", "--help"]}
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
        command, *rest = arguments
        app = build_app([command])
        return app(rest, prog_name=f"regcli {command}", standalone_mode=False)
    app = build_app()
    return app(arguments or ["--help"], prog_name="regcli", standalone_mode=False)
