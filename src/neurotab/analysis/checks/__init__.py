"""The checks on every training run. Each finding names its columns and its fix."""
