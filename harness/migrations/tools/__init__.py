"""One module for each migration tool. The registry takes the `TOOL` of every module that it finds here."""
