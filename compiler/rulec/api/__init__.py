"""The functions that `rulec` exports, one module for each job."""
