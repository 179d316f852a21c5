"""What ohx knows of forges: GitHub's API, and the input and output of GitHub Actions."""
