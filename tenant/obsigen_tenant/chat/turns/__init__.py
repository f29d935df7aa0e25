"""Working a turn: its loop, its checkpoints and its steps on the device."""
