"""The SQLite database: its tables and their migrations."""
