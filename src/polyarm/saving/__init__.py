"""A fit as a NetCDF file, with an explicit schema for each format."""
