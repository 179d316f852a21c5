"""The launcher: a process of ohx's own interpreter that starts one job and outlives it.

It imports only the standard library and its own modules, and little of that: every run pays for it.
"""
