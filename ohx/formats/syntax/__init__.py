"""JavaScript, TypeScript and Go, read with tree-sitter."""
