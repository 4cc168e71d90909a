"""Offline HTML reports, all in one style."""
