"""Plots of fits, as plain values for the terminal or an image to draw."""

from regcli.reports.plots.losses import path_plot as path_plot  # MOVED
from regcli.reports.plots.losses import tuning_plot as tuning_plot  # MOVED
from regcli.reports.plots.parts import error_plot as error_plot  # MOVED
from regcli.reports.plots.parts import line as line  # MOVED
