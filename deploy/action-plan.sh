#!/usr/bin/env bash
# The Action's first step. It prints, as the step's outputs, where Querywright is installed, where its docs are, and
# whether this run restores or saves GitHub's cache. Besides the runner's variables, it reads EXTRAS, USE_CACHE and
# DEFAULT_BRANCH.
set -euo pipefail

case $USE_CACHE in
  true | false) ;;
  # Other runners keep their files between jobs, and so does whoever names a folder for the cache.
  '') [[ ${RUNNER_ENVIRONMENT:-} == github-hosted && ! ${QUERYWRIGHT_CACHE_DIR:-} ]] && USE_CACHE=true ;;
  *) echo 'The input cache is not usable. Give true or false.' >&2; exit 2 ;;
esac

# A run looks in the cache of its own ref first. Whatever code CI runs for a pull request or a branch can write there,
# a model's included, and a restored archive can overwrite any file. So only runs on the default branch restore.
restores=false saves=false
if [[ $USE_CACHE == true && $GITHUB_REF == "refs/heads/$DEFAULT_BRANCH" ]]; then
  case $GITHUB_EVENT_NAME in
    push) restores=true saves=true ;;
    issues | issue_comment) restores=true ;; # These run code that nobody has merged.
  esac
fi
printf '%s\n' "restores=$restores" "saves=$saves" "extras=$EXTRAS"

# Reports link to the docs of the copy that runs, which the runner unpacks into _actions/OWNER/NAME/REF.
# github.action_ref is no substitute: if another action calls this one, it holds that action's ref.
if [[ ${GITHUB_ACTION_PATH:-} =~ /_actions/([[:alnum:]_.-]+/[[:alnum:]_.-]+)/([[:alnum:]_./+-]+)$ ]]; then
  echo "docs-url=$GITHUB_SERVER_URL/${BASH_REMATCH[1]}/blob/${BASH_REMATCH[2]%/}/docs"
fi

if [[ $restores == false ]]; then
  echo "venv=$RUNNER_TOOL_CACHE/querywright"
  exit
fi

# The runner empties this folder for each job, so nothing that another job left can be saved.
folder=$RUNNER_TEMP/querywright
key=$("$(dirname "${BASH_SOURCE[0]}")/install.sh" --venv "$folder/install/venv" --extras "$EXTRAS" --print-key)
key+=-${ImageVersion:-any} # A new image of the runner has other libraries, and brings the kept packages up to date.
cat <<OUTPUTS
install-key=querywright-install-$key
install-folder=$folder/install
venv=$folder/install/venv
packages-folder=$folder/install/packages
project-key=querywright-project-$key-
project-folder=$folder/project
OUTPUTS
