"""Querywright's speed and cost beside mini-swe-agent's, on the same scripted steps.

python -m benchmarks.speed PEER_VENV

PEER_VENV has mini-swe-agent==2.4.6 and litellm==1.81.10. The model answers at once, so the figures are the agents' own
overhead. Querywright also runs its other stages, which get one reply each, and all its checks. The peer has no such
stages, no sandbox and no database.

- CPU is that of the agent and all that it starts, less the repository's tests. The kernel mostly leaves a killed
  server's time unreported, so that is listed apart.
- The time to the first request runs until the endpoint has read one, of any stage. Over half of it is importing
  `openai`.
- Peak memory is the most that the agent's own process had resident.
- Billed input is the characters of tools and messages over the writer's requests. The part that repeats the request
  before counts a tenth. On longer files than these the peer would bill less, since it cuts its output.
- Growth is the CPU that further modules add, beside that of one `git clone --no-local`.
"""
