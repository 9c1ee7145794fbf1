from regcli.design.terms import shiftable as shiftable  # MOVED
from regcli.design.terms import substitution as substitution  # MOVED
