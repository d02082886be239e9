"""What `Geometry` does in its own way on spheres, products and pullbacks."""
