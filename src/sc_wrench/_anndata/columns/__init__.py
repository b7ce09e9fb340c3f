"""Read what `obs` says of cells and samples."""
