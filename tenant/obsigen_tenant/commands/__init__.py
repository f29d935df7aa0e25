"""One module a subcommand; its docstring is its help."""
