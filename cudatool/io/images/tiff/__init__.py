"""Reads and writes TIFF, including the ImageJ, OME and GDAL conventions."""
