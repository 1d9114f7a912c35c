"""What a kernel project is and what it asks for. Pure: no I/O beyond reading."""
