"""`python -m fairnorm`."""

from fairnorm.apps.cli import main

raise SystemExit(main())
