"""The command line: arguments, rendering and exit codes."""
