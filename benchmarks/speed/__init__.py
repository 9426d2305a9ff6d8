"""Querywright's speed and cost beside mini-swe-agent's, on the same scripted steps. docs/speed.md has the method.

python -m benchmarks.speed PEER_VENV
"""
