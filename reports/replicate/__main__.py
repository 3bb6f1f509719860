import sys

from reports.replicate.command import main

sys.exit(main())
