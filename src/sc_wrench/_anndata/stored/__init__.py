"""Write results to an AnnData, and read them back from any release."""
