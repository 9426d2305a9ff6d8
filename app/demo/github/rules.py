"""What GitHub refuses to put on a ref. One hook decides, for a push and for the API alike."""

from app.demo.github.state import SIGNED_FILE, Grant, StandInRepository

PRE_RECEIVE = f"""\
#!/bin/sh
refuse() {{ echo "error: $1"; exit 1; }}
workflows() {{ git ls-tree -r "$1" -- .github/workflows; }}

[ -z "$PUSH_RULE" ] || refuse "GH013: Repository rule violations found: $PUSH_RULE"
while read -r old new ref; do
  if [ "${{ref#refs/heads/}}" = "$ref" ]; then
    [ "$CUSTOM_REFS" ] || refuse "pushes to $ref are declined"
    continue
  fi
  [ "$(echo "$new" | tr -d 0)" ] || continue
  if [ "$SIGNED_COMMITS" ] && git rev-list "$new" --not --branches | grep -qvxFf {SIGNED_FILE}; then
    refuse "GH013: Repository rule violations found for $ref. Commits must have verified signatures."
  fi
  [ "$WORKFLOWS" != write ] || continue
  # Each workflow must be on another branch as it is. So a branch that is merely behind is refused too.
  known=$(git for-each-ref --format='%(refname)' refs/heads | grep -vxF "$ref" | while read -r other; do
    workflows "$other"
  done)
  path=$(workflows "$new" | grep -vxF "$known" | cut -f 2 | head -n 1)
  [ -z "$path" ] ||
    refuse "refusing to allow a GitHub App to create or update workflow \\`$path\\` without \\`workflows\\` permission"
done
"""
WORKFLOW_TIMEOUT = (
    "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required."
)


def hook_environment(repository: StandInRepository, grant: Grant) -> dict[str, str]:
    return {
        "PUSH_RULE": repository.push_rule,
        "CUSTOM_REFS": "yes" if repository.allows_custom_refs else "",
        "SIGNED_COMMITS": "yes" if repository.requires_signed_commits else "",
        "WORKFLOWS": grant.permissions.get("workflows", ""),
    }


def workflow_check_times_out(repository: StandInRepository) -> bool:
    """Uses up one of the timeouts that the repository was told to have."""
    times_out = repository.workflow_timeouts > 0
    repository.workflow_timeouts -= times_out
    return times_out
