"""Between AnnData and the estimators: which matrix, which genes, and what is stored."""
