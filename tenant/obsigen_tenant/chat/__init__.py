"""The tenant's own page for working a turn, with the model that the company chooses."""
