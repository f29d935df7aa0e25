"""The parts of `obsigen-tenant ask`."""
