import sys

from fedsc.cli.main import main

sys.exit(main())
