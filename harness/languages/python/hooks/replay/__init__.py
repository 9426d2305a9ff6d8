"""Stops a test at its call into production code, and then makes that call as often as the harness asks.

The process stays inside the test, so the call keeps the test's settings, mocks and connections.
`harness/evidence/replay/messages.py` describes what is sent back and forth.
"""
