"""`python -m neurotab` is the `neurotab` command."""

from neurotab.cli import main

if __name__ == "__main__":
    main()
