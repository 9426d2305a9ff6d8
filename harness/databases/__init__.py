"""Private servers, guarded probes and statement capture."""
