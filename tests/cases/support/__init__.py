"""What the cases share: source tables to build, the product to run, and a reader that is not the product."""
