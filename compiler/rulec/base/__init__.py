"""What every layer may use: options, progress, safe file writes, compiled kernels and suggestions."""
