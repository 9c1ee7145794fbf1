"""Where a command's report, model and image go."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from regcli.cli import streams
from regcli.core.atomic import check_destination, replacing
from regcli.core.errors import UsageError
from regcli.core.options.registry import METHODS, Trait
from regcli.core.plot import relabelled
from regcli.core.report import Report
from regcli.core.text import counted
from regcli.reports.render import formats

if TYPE_CHECKING:
    from regcli.commands.model import Model

FORMATS = ("table", "json", "csv", "markdown", "latex")


@dataclass
class Output:
    """The options that say where results go, and in what form."""

    format: str | None = None
    json: bool = False
    no_plot: bool = False
    plot_file: str | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    output: str | None = None

    def __post_init__(self) -> None:
        if self.format:
            self.format = self.format.lower()
        if self.format not in (None, *FORMATS):
            raise UsageError(f"--format must be one of {', '.join(FORMATS)}, not '{self.format}'.")
        if self.json and self.format not in (None, "json"):
            raise UsageError("--json is short for --format json, so it cannot go with another --format.")
        if self.json:
            self.format = "json"
        if self.plot_file and not self.plot_file.lower().endswith((".png", ".svg", ".pdf")):
            raise UsageError("--plot-file must end in .png, .svg or .pdf.")

    def check(self, inputs: Sequence[str]) -> None:
        """Refuse a destination that cannot be written. This comes before any work, so that none is lost."""
        if self.output not in (None, "-"):
            from regcli.fitted.file import check_can_save

            check_can_save(self.output or "", inputs)
        if self.plot_file:
            from regcli.reports.render.image import is_drawing, library_for_files

            if self.output and os.path.realpath(self.plot_file) == os.path.realpath(self.output):
                raise UsageError("-o and --plot-file name the same file. Change one.")
            check_destination(self.plot_file, inputs, "a plot like regcli's", is_drawing)
            library_for_files()

    def deliver(self, report: Report, model: Callable[[], Model] | None = None) -> None:
        """Save the model, draw the image and print the report, in that order, so that no drawing loses it."""
        saving_notes = self._save(model()) if model and self.output else []
        plots = report.plots
        report = replace(
            report, plots=cache(lambda: relabelled(plots(), self.title, self.xlabel, self.ylabel))
        )
        if self.plot_file:
            self._save_image(report, self.plot_file)
        streams.stop_progress()
        try:
            if self.output != "-":
                self._print(report)
        finally:
            streams.notify(report.notices)
            for message in saving_notes:
                streams.tell("note", message)

    def _save(self, model: Model) -> list[str]:
        """Save the model, and return what the user should be told about that."""
        if self.output == "-":
            content = model.to_bytes()
            streams.stop_progress()
            streams.write_data(content)
        else:
            model.save(self.output or "")
        result = model.fitted.result
        if METHODS[result.method].has(Trait.LOCAL):
            rows = counted(min(result.n, result.params.get("landmarks", result.n)), "training row")
            return [
                f"The saved model holds {rows}, which {result.method} predicts from. "
                "Share it as you would the data."
            ]
        if self.output != "-" and sys.stderr.isatty():
            return [f"Saved the model to {self.output}."]
        return []

    @staticmethod
    def _save_image(report: Report, path: str) -> None:
        from regcli.reports.render.image import as_image

        if not report.plots():
            streams.tell("note", f"This report has no plot, so {path} was not written.")
            return
        content, lacks_characters = as_image(report.plots(), path[-3:].lower())
        if lacks_characters:
            way_out = "Name one that has them as font.family in a matplotlibrc file."
            streams.tell("note", f"The font in {path} lacks some of its characters. {way_out}")
        with replacing(path) as file:
            file.write(content)

    def _print(self, report: Report) -> None:
        if self.format in (None, "table"):
            from rich.console import Console

            from regcli.reports.render.terminal import show

            console = Console(
                highlight=False, markup=False, emoji=False, width=shutil.get_terminal_size().columns
            )
            with streams.writing():
                show(report, console, not self.no_plot)
        elif self.format == "latex":
            from regcli.reports.render.latex import as_latex

            streams.write_data(as_latex(report).encode())
        else:
            write = {"json": formats.as_json, "csv": formats.as_csv, "markdown": formats.as_markdown}
            streams.write_data(write[self.format or ""](report).encode())
