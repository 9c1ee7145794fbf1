"""How an option is declared. Help, the reference, the Python keywords and tuning all derive from this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from regcli.core.options.values import Parser, choice, conditions, flag, pairs, texts


@dataclass(frozen=True)
class Option:
    help: str
    parse: Parser
    metavar: str
    panel: str
    commands: tuple[str, ...]
    short: str = ""
    name: str = ""
    """The name that users type, where it is not the field's."""
    choices: Sequence[str] = ()
    reported: bool = False
    """Whether it defines the model, and so is among a report's `params`."""
    symbol: str = ""
    tuned: Literal["smooths", "sharpens"] | None = None
    """For an option that cross-validation can choose, what a larger value does to the fit."""

    @property
    def is_repeatable(self) -> bool:
        """Whether its parser takes a list of texts, one for each time that it is typed."""
        return self.parse in (texts, pairs, conditions)


@dataclass(frozen=True)
class Panel:
    """A topic of the help. Calling it declares one of its options, as a dataclass field."""

    title: str
    commands: tuple[str, ...]

    def __call__(
        self, default: object, parse: Parser, metavar: str, help: str, only: tuple[str, ...] = (), **more: Any
    ) -> Any:
        """Declare an option. `only` names the commands that take it, where they are not the panel's."""
        option = Option(help, parse, metavar, self.title, only or self.commands, **more)
        return field(default=default, metadata={"option": option})

    def flag(self, help: str, only: tuple[str, ...] = ()) -> Any:
        return self(False, flag, "", help, only)

    def choice(
        self, default: str | None, choices: str, help: str, only: tuple[str, ...] = (), **more: Any
    ) -> Any:
        """Declare an option that takes one of the words in `choices`."""
        names = choices.split()
        return self(
            default, choice(names), "NAME", f"{help}: {', '.join(names)}.", only, choices=names, **more
        )
