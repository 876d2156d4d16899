"""Shows a regression suite's results: in the `terminal`, as `junit` XML, or on a `page`, with its `plot`.

The terminal and the page share their `tables`. `mining` shows `treadle mine`, under the same `progress` bar as a suite.
"""
