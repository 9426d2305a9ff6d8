"""A stand-in for GitHub on loopback, shared by the demo and the tests.

It serves the REST calls of a round, App authentication, and git over HTTP, and refuses what GitHub refuses.
"""

from app.demo.github.server import Delivery, GitHubStandIn

__all__ = ["Delivery", "GitHubStandIn"]
