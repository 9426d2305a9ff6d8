"""GitHub as Querywright uses it: credentials, the REST API, and git over HTTP."""
