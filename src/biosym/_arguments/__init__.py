"""From what users pass (tables, formulas, settings and knowledge) to checked records."""
