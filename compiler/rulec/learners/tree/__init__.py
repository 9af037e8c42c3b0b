"""ImbTree: trees grown by entropy or AUC."""
