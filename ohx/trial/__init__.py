"""Comparisons whose plan and hidden checks were signed before they began."""
