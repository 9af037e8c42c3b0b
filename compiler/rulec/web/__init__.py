"""The page of `rulec grow`. It is rendered on the server."""
