"""Plain help that leads with examples and lists the options by topic."""

from typing import Any

from typer.core import TyperArgument, TyperCommand


def panels(command: TyperCommand) -> dict[str, list[tuple[str, str]]]:
    """Each topic's options: how each is typed, and what it does."""
    found: dict[str, list[tuple[str, str]]] = {}
    parameter: Any
    for parameter in command.params:
        if isinstance(parameter, TyperArgument):
            found.setdefault("Arguments", []).append((parameter.metavar or "", parameter.help or ""))
        elif parameter.help:
            typed = f"{', '.join(sorted(parameter.opts, key=len))} {parameter.metavar or ''}".strip()
            found.setdefault(parameter.rich_help_panel, []).append((typed, parameter.help))
    return found


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, rows in panels(self).items():
            with formatter.section(title):
                formatter.write_dl(rows)
