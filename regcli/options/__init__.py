"""What can be asked for: the options, the methods, and which apply where."""
