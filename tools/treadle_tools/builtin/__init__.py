"""The built-in tools, one to a file and listed in `registry`. `revise` is the way that they all change a file."""
