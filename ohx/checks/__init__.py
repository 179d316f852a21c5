"""One file or folder for each check. `registry.py` lists them."""
