"""A Django site where people keep private notes. NOTES_BUG switches on one of the bugs that matrix.yaml must catch."""
