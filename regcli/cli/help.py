"""Typer's commands, with plain help that lists the options by topic."""

from types import SimpleNamespace
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup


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


class _AsTyped:
    """Spec parses the values, so Typer's own conversion is skipped: it takes 60 ms to load pydantic."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        unchanged = SimpleNamespace(coerce=lambda value, **_: value)
        for parameter in parameters:
            parameter.get_runtime_param = lambda: unchanged
        return parameters


class Group(_AsTyped, TyperGroup):
    pass


class Command(_AsTyped, TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(typed for typed, _ in panels(self).get("Arguments", [])), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, rows in panels(self).items():
            with formatter.section(title):
                formatter.write_dl(rows)
