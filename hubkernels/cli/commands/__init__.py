"""One module for each command, holding a function, or a group of them, of the same name."""
