"""Run generated code in real engines, and compare it with the reference interpreter."""
