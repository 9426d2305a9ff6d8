# These are other projects' tests, which run on a bench.
collect_ignore = ["stacks", "tasks"]
