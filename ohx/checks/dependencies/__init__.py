"""The check that a change asks only for the packages that its tests ran with."""
