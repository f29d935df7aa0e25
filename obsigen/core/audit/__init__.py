"""The log. This module imports nothing, because every command starts by pruning."""
