"""Telling names from ordinary words, since nearly every word is the title of some page."""
