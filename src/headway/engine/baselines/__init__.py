"""What is usual for each queue and task: how it is learned, and what is far from it."""
