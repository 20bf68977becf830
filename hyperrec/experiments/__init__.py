"""Many runs on one split, and what can be said of them: tables, ablations, tuning, a report."""
