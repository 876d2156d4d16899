"""The web pages: a session's trace and a suite's report. Each is one file, with no script and no link to fetch."""
