"""What a package's build runs as gcc, nvcc and ninja. Each compiler call loads it, so it imports little."""
