from regcli.reports.plots.along import Along as Along  # MOVED
from regcli.reports.plots.along import overlaid_fits as overlaid_fits  # MOVED
