from regcli.reports.plots.losses import descent_plots as descent_plots  # MOVED
from regcli.reports.plots.losses import gap_plot as gap_plot  # MOVED
from regcli.reports.plots.losses import loss_plot as loss_plot  # MOVED
from regcli.reports.plots.losses import path_plots as path_plots  # MOVED
