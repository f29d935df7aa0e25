"""How a device logs in: the device grant, DPoP and revocation."""
