"""What we know of each language in a repository: so far, how a change to a file is cut into pieces."""
