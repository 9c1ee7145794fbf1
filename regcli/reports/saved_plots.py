from regcli.reports.plots.saved import coefficient_plots as coefficient_plots  # MOVED
from regcli.reports.plots.saved import saved_plots as saved_plots  # MOVED
