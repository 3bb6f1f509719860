"""`python -m gaussianize`, for where the command is not on the PATH."""

import sys

from gaussianize.cli import main

if __name__ == "__main__":
    sys.exit(main())
