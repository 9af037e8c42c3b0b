"""The command line: one module per command. Each loads its heavy imports only when it runs."""
