"""The one reader of shell scripts, on tree-sitter."""
