"""The solve-rate benchmark. mini-swe-agent imports this package from an environment of its own, so it stays empty.

An agent gets a repository and an issue. Querywright runs as `querywright fix --json`, and a question ends its run.
mini-swe-agent has its stock prompts, and is also told where the database is and how to run the tests. Its commands run
in the same sandbox, with the same packages and schema. Environments are built before either clock starts.

The judge applies the patch to a fresh copy, puts the original tests back, and runs them and a checker that the agent
never sees. A task is solved if the judge accepts the patch, whatever the agent said of it. A patch is claimed if
Querywright called it `verified`, or if mini-swe-agent submitted it. Both agents' tokens are priced alike, by
`meter.py`, and the budget is Querywright's default.

    python -m benchmarks.solve --output runs [TASK ...]
    python -m venv ~/mini && ~/mini/bin/pip install mini-swe-agent==2.4.6 litellm==1.81.10
    python -m benchmarks.solve --output runs --mini ~/mini
    python -m benchmarks.solve --output runs --plant wrong      # or right, or another patch's name
    python -m benchmarks.solve --report runs
    python -m benchmarks.solve --validate                       # tries the checkers, with no model

Our own tasks and their checkers are model-written. Each is a folder tasks/STACK/NAME with `issue.md`, `repository/`,
`check.py`, and patches named `right*` and `wrong*`.

`--real FILE CLONES` takes historical fixes in their place. FILE is a JSON list of objects with `id`, `repo`,
`base_commit`, `fix_commit`, `issue_statement`, `test_files_from_fix`, `fail_to_pass`, and an optional `config` or
`checker`. The judge lays the fix's tests over the patch, and none of the named ones may fail or be skipped. These
serve:

    dimagi/django-cte                  4a77a64  7c6dc8f  its `config` installs Django 5.2
    piccolo-orm/piccolo                f4bf25a  db69230
    janbjorge/pgqueuer                 53e8cb4  632981b
    django-treebeard/django-treebeard  9c00f93  e0a92d6

mini-swe-agent keeps to `--max-cost` only for a model whose price litellm knows.
"""
