"""Text that is safe and fit to show. Whatever comes from outside passes through `escaping` before it is drawn."""
