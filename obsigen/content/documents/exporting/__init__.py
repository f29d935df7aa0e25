"""Saves a query's whole result."""
