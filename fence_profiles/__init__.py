"""The fence and its rules as data that an auditor can read."""
