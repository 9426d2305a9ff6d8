"""The App under load and under faults, with real receivers, workers and Redis."""
