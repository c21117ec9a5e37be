"""Reads and writes numeric tables as CSV, TSV or space-separated text.

`reader.parse_table` runs the stages in order: `lines` decodes the file, `comments` finds the delimiter and removes
comments, `layout`, `titles` and `row_index` locate the values, `values` parses them, and `label_extraction` collects
the labels.
"""
