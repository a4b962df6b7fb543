"""The HTTP layer of `marl-serve` and `env=external`. docs/serving.md describes its protocol.

A request passes `guard.py`, reaches a route of `app.py`, is parsed by `bodies.py`, counted by
`episodes.py`, and checked against the spaces by `reports.py`. A `Player` then answers it: a stored
policy, or the inbox of a run that trains. Only `app.py` and `server.py` need the extra `serve`.
"""
