"""A Django site where people keep private notes. NOTES_BUG switches on a bug that a release gate must catch."""
