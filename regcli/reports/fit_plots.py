from regcli.reports.plots.fit import final_plots as final_plots  # MOVED
from regcli.reports.plots.fit import group_plots as group_plots  # MOVED
