"""All that pip knows: requirements, markers, indexes, git, and which torch a file asks for."""
