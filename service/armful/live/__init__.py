"""Deciding, recording and learning: joins the maths to storage."""
