"""Teachers: the models that rules learn from."""
