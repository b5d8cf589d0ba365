"""The instrument at work: its configuration, set-up, scans, service and demo."""
