"""Calls the base's and the patch's code with the same arguments on the same rows, and compares what it does.

A language supplies the processes that make the calls, and a database the store of rows. The rest is common to all.
"""
