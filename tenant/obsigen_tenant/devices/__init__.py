"""The links that devices dial, and calls over them. What a device sends is untrusted."""
