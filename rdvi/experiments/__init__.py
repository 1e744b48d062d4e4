"""The experiments of the paper: trials over seeds, an LLM to compare with, and a report."""
