"""Find the counts among an AnnData's matrices, and never lose them."""
