"""The janitor removes what is past its retention."""
