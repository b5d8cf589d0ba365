"""The unattended station: `exine run`, its alerts and metrics, backups and installation."""
