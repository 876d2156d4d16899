"""Safe ways to open, decode, compare, copy and replace files. Nothing here decides what is allowed."""
