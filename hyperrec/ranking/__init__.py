"""Scores, top-k lists and metrics. Only `top_k` imports torch, so that saved runs open quickly."""
