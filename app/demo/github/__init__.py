"""A stand-in for GitHub on loopback, shared by the demo and the tests.

It serves the REST calls of a round, App authentication, and git over HTTP, and refuses what GitHub refuses.
"""

from app.demo.github.deliveries import WebhookDelivery
from app.demo.github.hooks import Exchange
from app.demo.github.server import GitHubStandIn
from app.demo.github.state import Refusal

__all__ = ["Exchange", "GitHubStandIn", "Refusal", "WebhookDelivery"]
