"""The Messages API, through the `anthropic` SDK: Anthropic's own, the cloud providers', and local servers'.

`provider` sends the body that `request` builds, on a client from `connect`, and `stream` reads the reply.
"""
