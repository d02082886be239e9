"""The command line, as ``python -m geomstats_hgpm``."""

from geomstats_hgpm.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
