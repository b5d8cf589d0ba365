"""`exine check`: tries each part of a station, and says how to mend what fails."""
