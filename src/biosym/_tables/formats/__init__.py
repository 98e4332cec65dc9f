"""The kinds of file: delimited text, workbooks and Prism projects."""
