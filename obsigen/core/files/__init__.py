"""Files in a share: text, documents, search, secrets, syntax checks and atomic writes."""
