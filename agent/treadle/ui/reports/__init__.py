"""Shows a regression suite's results: in the `terminal`, as `junit` XML, or on a `page`."""
