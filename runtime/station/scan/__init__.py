"""Scans one slide: the plan, the focus, the analysis thread and the recording."""
