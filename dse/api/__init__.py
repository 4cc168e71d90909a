"""One function for each command. `dse` exports them all."""
