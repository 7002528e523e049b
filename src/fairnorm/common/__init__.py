"""What every layer shares. It imports neither numpy nor pandas, so that `--help` is quick."""
