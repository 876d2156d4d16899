"""The ways in and out of a session's loopback: the HTTP `proxy`, and `ports` that are granted or published.

`servers` finds what listens there, and `node_proxy.cjs` points Node's `fetch` at the proxy.
"""
