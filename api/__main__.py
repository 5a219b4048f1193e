import sys

from tilemu.cli import main

sys.exit(main())
