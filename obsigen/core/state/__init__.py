"""What the Runtime keeps for itself and shares between its processes."""
