"""Every option, declared once; the registry of methods and solvers; and the rules of what goes with what."""
