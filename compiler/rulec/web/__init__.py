"""The page of `rulec grow`. It is rendered on the server, and has no scripts."""
