"""The Messages API, through the `anthropic` SDK: Anthropic's own, the cloud providers', and local servers'.

`provider` sends the body that `request` builds, and `stream` reads the reply.
"""
