"""Queue libraries that are described by data: where each keeps the jobs of each state."""
