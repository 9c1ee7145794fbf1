"""Tables in; predictions and JSON out."""
