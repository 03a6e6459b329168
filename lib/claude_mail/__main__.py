"""`python -m claude_mail`."""

import sys

from claude_mail.cli import main

sys.exit(main())
