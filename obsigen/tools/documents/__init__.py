"""The tools that query, show, change and make office files."""
