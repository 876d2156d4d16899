"""One `Provider` for each wire protocol. `registry` picks one by the settings; `replay` plays a recording."""
