"""`python -m fewshot`, which is how torchrun starts it."""

import sys

from fewshot.cli import main

sys.exit(main())
