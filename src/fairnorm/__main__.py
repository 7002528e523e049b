"""`python -m fairnorm`."""

from fairnorm.apps.cli import program

raise SystemExit(program())
