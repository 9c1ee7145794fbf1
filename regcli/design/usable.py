from regcli.design.screening import confirm_labels as confirm_labels  # MOVED
from regcli.design.screening import is_free_text as is_free_text  # MOVED
from regcli.design.screening import usable_columns as usable_columns  # MOVED
