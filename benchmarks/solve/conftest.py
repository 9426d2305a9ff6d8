# These are other projects' tests, which run in a test environment.
collect_ignore = ["stacks", "tasks"]
