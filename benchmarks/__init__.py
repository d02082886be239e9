"""Long runs: validation by simulation, and timing. Run each with ``python -m``."""
