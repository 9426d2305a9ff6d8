"""The GitHub App as a service: the receiver, the queue between, and the worker."""
