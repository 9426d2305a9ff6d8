"""Querywright's speed and cost beside mini-swe-agent's, on the same scripted steps.

python -m benchmarks.speed PEER_VENV
"""
