"""Read what a project's requirements, manifests and lock files ask to have installed."""
