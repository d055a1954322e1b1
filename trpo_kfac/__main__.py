"""`python -m trpo_kfac` is the `trpo-kfac` command."""

import sys

from trpo_kfac.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
