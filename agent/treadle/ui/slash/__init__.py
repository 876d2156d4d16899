"""The slash commands. `commands` is their table, and `console` is all that they need of a front end."""
