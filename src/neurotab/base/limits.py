"""The largest inputs that neurotab accepts. `docs/tables.md` lists them for users."""

MAX_MODEL_HEADER_BYTES = 90_000_000
MAX_MODEL_BYTES = 4_000_000_000
