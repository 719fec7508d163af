"""What exists at run time: backends, devices, their memory and programs, and stored values."""
