"""Safe ways to open, decode, compare and replace files. Nothing here decides what is allowed."""
