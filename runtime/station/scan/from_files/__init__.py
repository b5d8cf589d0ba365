"""Scans a slide from files, with the plan, analysis and recorder of the microscope."""
