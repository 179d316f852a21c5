"""The control that ohx adds to each tested Go package. Its text never varies, so that the build cache can hold it."""

SOURCE = f"{__file__.removesuffix('.py')}.go"  # the path of its text
# Files are taken in the order of their names, and the control comes last.
FILE = "zzz_ohx_control_test.go"
TESTS = ("TestOhxControl", "Example_ohxControl")
NONCE_VARIABLE = "OHX_CONTROL"
PACKAGE = "control_test"  # gives way to the name of each package's external tests
