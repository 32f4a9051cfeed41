"""The framework-independent part of network training."""
