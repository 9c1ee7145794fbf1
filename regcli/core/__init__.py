"""Options, the registry, reports and errors. Standard library only, so that help loads fast."""
