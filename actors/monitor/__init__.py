"""The SLA monitor judges deadlines and raises alarms."""
