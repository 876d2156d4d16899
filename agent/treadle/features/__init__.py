"""Optional behaviour, one `Hook` to a file. `treadle.wiring` lists them, and the core knows none by name."""
