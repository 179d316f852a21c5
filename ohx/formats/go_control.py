"""The control that ohx adds to each tested Go package. Its text never varies, so that the build cache can hold it."""

from pathlib import Path

# Files are taken in the order of their names, and the control comes last.
FILE = "zzz_ohx_control_test.go"
TESTS = ("TestOhxControl", "Example_ohxControl")
NONCE_VARIABLE = "OHX_CONTROL"
PACKAGE = "control_test"  # gives way to the name of each package's external tests


def source() -> str:
    return Path(__file__).with_suffix(".go").read_text()
