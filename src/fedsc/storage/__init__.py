"""The versioned HDF5 files."""
