"""Results as typed blocks, and their renderers."""
