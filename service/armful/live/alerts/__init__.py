"""Looks at experiments that nobody is reading, and tells their webhooks what it finds."""
