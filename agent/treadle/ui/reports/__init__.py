"""Shows a regression suite: its `progress`, then its `summary`, `junit` XML or a web `page`."""
