"""`ohx ci install`: the CI files and the code owners of one repository."""
