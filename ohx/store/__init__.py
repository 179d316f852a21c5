"""The store on disk. Its format is described in store/README.md."""
