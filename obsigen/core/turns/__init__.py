"""What a turn may do, and what it leaves behind."""
