"""The risks that a statement can hold by itself, for `analyze` and for new code in a change.

A risk is one file. It reads a statement, and proposes two versions of it that agree unless the risk is real.
"""
