"""What a browser and `obsigen-tenant ask` see of conversations."""
