"""Windows 10 and 11. Tried under Wine only. `names.py` and `rights.py` are pure, and load on any system."""
