# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest

.PHONY: demo test quick test-lowest lint

demo: $(VENV)/.installed
	"$(BIN)/neurotab" demo

test: $(VENV)/.installed-dev
	"$(BIN)/python" -m pytest -n 2

quick: $(VENV)/.installed-dev
	"$(BIN)/python" -m pytest -n 2 -m quick

# The quick tests again, on the oldest version of each library that pyproject.toml allows.
test-lowest: $(LOWEST)/.installed
	"$(LOWEST)/bin/python" -m pytest -n 2 -m quick

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict src
	"$(BIN)/lint-imports"

# The stamp, not the interpreter, marks success: a venv that failed half-way still has one.
$(VENV)/.created:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"neurotab needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	"$(PYTHON)" -m venv "$(VENV)"
	@touch "$@"

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --editable .
	@touch "$@"

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.created
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	@touch "$(VENV)/.installed" "$@"

# The tools in `dev` have no lower bounds, so only what a user would install is held down.
$(LOWEST)/.installed: pyproject.toml $(VENV)/.installed-dev
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" "$(LOWEST)"
	"$(BIN)/uv" pip compile --quiet --python "$(LOWEST)" --resolution lowest-direct \
		$(addprefix --extra=,sklearn serve onnx tune cluster sql) \
		--output-file "$(LOWEST)/versions.txt" pyproject.toml
	"$(BIN)/uv" pip install --quiet --python "$(LOWEST)" \
		--constraints "$(LOWEST)/versions.txt" --editable ".[dev]"
	@touch "$@"
