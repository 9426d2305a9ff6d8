"""Calls the base's and the patch's code with the same arguments on the same rows, and compares what it does.

A language supplies the processes that make the calls, and a database the store of rows. The rest is common to all.

What is compared is the result with its lazy queries evaluated, the exception's type, printed output, Django's mail,
the values that go to Python's mocks, and the committed tables. Of a response that is its status, its Location and its
body. An order that the base leaves open is no difference, and nor is a field that only one side has.

The arguments stay the test's own, since hostile ones mostly show what no caller does. Triggers do not fire while rows
load. The clock is not moved for code whose SQL reads the server's.
"""
