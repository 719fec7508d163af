"""`python -m shadergrad`"""

from shadergrad.cli import main

raise SystemExit(main())
