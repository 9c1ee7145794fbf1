"""The estimators, a folder for each kind, and the one step that gives them standard errors."""
