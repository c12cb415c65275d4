"""Users' files: networks, data sets and VNN-LIB queries. Import the module that you need."""
