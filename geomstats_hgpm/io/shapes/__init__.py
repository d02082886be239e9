"""Readers of meshes and landmark files."""
