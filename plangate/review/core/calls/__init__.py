"""Real calls as a person reads them: sentences, one table for each tool, and totals."""
