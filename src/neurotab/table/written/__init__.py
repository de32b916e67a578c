"""The ways in which people write numbers, units, times and dates. Each kind reads through these."""
