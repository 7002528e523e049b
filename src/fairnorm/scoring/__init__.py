"""The saved model, and the one path from raw scores to results."""
