"""Treadle as an agent of Harbor, which runs Terminal-Bench. The manual is docs/terminal-bench.md.

    On the host         agent       the class that Harbor loads; nothing else imports Harbor
                        trajectory  turns Treadle's events into Harbor's format
    In the container    runner      runs the turn, and keeps its servers up for the grader

The host side imports none of Treadle's dependencies but pydantic, so it works in Harbor's own environment.
"""

# The files that the runner shares with the host, in the folder of the agent's logs.
INSTRUCTION = "instruction.md"
EVENTS = "events.jsonl"
PID = "treadle.pid"
