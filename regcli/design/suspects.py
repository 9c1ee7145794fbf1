from regcli.design.screening import suspect_notices as suspect_notices  # MOVED
