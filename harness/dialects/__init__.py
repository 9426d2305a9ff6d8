"""A folder for each database, and the interfaces that those folders implement.

Other code reaches a database's folder only through `registry.dialect_of`.
"""
