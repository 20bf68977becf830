"""Scores, top-k lists and metrics. It re-exports nothing, so a run can open without torch."""
