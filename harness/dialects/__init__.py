"""A folder for each database, and the interfaces that those folders implement.

Other code reaches a database's folder only through `registry.dialect_of`.

To add a database:

- Add its name to `Engine` in `core/engines.py`, its URL to `Settings`, and its syntax to `sql/`.
- In `NAME/dialect.py`, subclass `Dialect` and name the instance `DIALECT`. Import the client late.
- Implement `Server`, `PrivateServer`, `SuppliedServer`, `Database` and `Planner`, and list the engines that it has in
  `experiments`.
- In `pyproject.toml`, protect the folder and let it import `evidence`.
"""
