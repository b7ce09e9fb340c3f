"""Tell what the columns of the counts are."""
