"""Learning from a log: its rows on many as-of days, their checks, and the back-tests."""
