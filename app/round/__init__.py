"""One round, from a label to a draft pull request. It knows neither the queue nor the server."""
