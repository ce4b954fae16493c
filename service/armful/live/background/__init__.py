"""Long work that must not hold up a decision: studies, imports and housekeeping."""
