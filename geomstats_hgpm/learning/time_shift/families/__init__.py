"""The distributions that a score may have about its curve."""
