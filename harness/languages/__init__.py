"""What differs from one programming language to the next. Each has a folder, which `registry.py` alone imports."""
