"""Pure simplifications from program to program."""
