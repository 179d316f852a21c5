"""Edited tests in JavaScript, TypeScript and Go, compared by their syntax."""
