"""The statistics and readings behind the diagnostics of `tl`. Knows nothing of AnnData."""
