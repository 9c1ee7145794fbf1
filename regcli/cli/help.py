"""Typer's commands, with plain help that lists the options by topic."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand

from regcli.core.errors import UsageError
from regcli.core.options.hints import unknown_option


def panels(command: TyperCommand) -> dict[str, list[tuple[str, str]]]:
    """Return each topic's options: how each is typed, and what it does."""
    by_topic: dict[str, list[tuple[str, str]]] = {}
    parameter: Any
    for parameter in command.params:
        if isinstance(parameter, TyperArgument):
            by_topic.setdefault("Arguments", []).append((parameter.metavar or "", parameter.help or ""))
        elif parameter.help:
            flags = ", ".join(sorted(parameter.opts, key=len))
            typed = f"{flags} {parameter.metavar or ''}".strip()
            by_topic.setdefault(parameter.rich_help_panel, []).append((typed, parameter.help))
    return by_topic


def _refuse_repeats(parameters: list[Any]) -> None:
    """Refuse a repeated option, since the parser would keep its last value and drop the others unsaid."""
    for parameter, times in Counter(parameters).items():
        if times > 1 and not parameter.multiple:
            flag = max(parameter.opts, key=len)
            raise UsageError(f"{flag} is given more than once, and takes no list. Keep the one you mean.")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse a call. Spec checks the values, so a sound call skips Typer's slow-loading conversion."""
        try:
            typed, extra, in_order = self.make_parser(ctx).parse_args(list(args))
        except typer.TyperException as error:
            flags = [flag for parameter in self.params for flag in parameter.opts]
            unknown = getattr(error, "option_name", None)
            if unknown is None or unknown in ("--help", *flags):
                raise
            raise UsageError(f"{unknown_option(self.name or '', unknown, flags)} See --help.") from None
        if not ctx.resilient_parsing and "help" not in typed:
            _refuse_repeats(in_order)
        lacks_one = any(
            parameter.required and not typed.get(parameter.name or "") for parameter in self.params
        )
        if ctx.resilient_parsing or extra or lacks_one or "help" in typed:
            return super().parse_args(ctx, args)
        ctx.params = typed
        return []

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(typed for typed, _ in panels(self).get("Arguments", [])), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, rows in panels(self).items():
            with formatter.section(title):
                formatter.write_dl(rows)
