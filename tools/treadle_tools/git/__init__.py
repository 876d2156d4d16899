"""Reads git's `index`, `config`, `refs` and `ignore` rules without running git, which runs what its config names.

Only `status` and `history` run it, with all such settings turned off. `lfs` knows how Git LFS installs itself.
"""
