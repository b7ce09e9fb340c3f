"""What the diagnostics in `tl` and their plots in `pl` share: numerics, and how results are kept."""
