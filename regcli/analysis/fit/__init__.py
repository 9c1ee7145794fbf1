"""The steps of `fit`: its plan, a fit for each group, and a fit like a saved one."""
