"""Servers and other programs that run beside a job, in its sandbox. `inside/services.py` starts them."""
