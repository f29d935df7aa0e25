"""What `doctor` proves on this computer."""
