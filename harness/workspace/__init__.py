"""The private checkout, its patch, and the sandbox that commands run in."""
