"""Verbal irony detection by retrieval and a prompt."""
