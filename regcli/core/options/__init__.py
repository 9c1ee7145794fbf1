"""Every option, declared once; the registry of methods and solvers."""
