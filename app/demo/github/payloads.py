"""The stand-in's records in GitHub's JSON."""

import zlib

from app.demo.github.state import Comment, Issue, Json, Pull, Repository


def account(login: str) -> Json:
    return {"login": login, "id": zlib.crc32(login.encode()), "type": "Bot" if login.endswith("[bot]") else "User"}


def repository(url: str, record: Repository) -> Json:
    owner, name = record.full_name.split("/")
    return {
        "id": record.id,
        "name": name,
        "full_name": record.full_name,
        "owner": account(owner),
        "private": True,
        "default_branch": record.default_branch,
        "html_url": f"{url}/{record.full_name}",
    }


def issue(record: Issue) -> Json:
    return {
        "number": record.number,
        "title": record.title,
        "body": record.body,
        "state": record.state,
        "user": account(record.author),
        "labels": [{"name": name} for name in record.labels],
    }


def comment(record: Comment) -> Json:
    return {"id": record.id, "body": record.body, "user": account(record.author)}


def pull(url: str, home: Repository, record: Pull) -> Json:
    return {
        **issue(record),
        "html_url": f"{url}/{home.full_name}/pull/{record.number}",
        "draft": record.draft,
        "head": {"ref": record.head, "repo": repository(url, home)},
        "base": {"ref": record.base, "repo": repository(url, home)},
    }
