"""Inputs whose columns already have types: frames, Arrow tables, Parquet and other typed files."""
