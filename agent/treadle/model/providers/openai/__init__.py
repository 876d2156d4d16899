"""OpenAI's two APIs, through the `openai` SDK: Responses for its own models, and Chat Completions for everyone else's.

`provider` makes the client. Each API has a `_request` module, which translates the transcript with the help of
`blocks`, and a `_stream` module, which translates the reply.
"""
