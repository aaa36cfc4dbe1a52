import sys

from latencyd.cli import main

sys.exit(main())
