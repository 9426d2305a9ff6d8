#!/usr/bin/env bash
# Installs Querywright into a virtual environment, with whichever system programs are missing (Debian or Ubuntu).
#
#   deploy/install.sh --venv DIR [--editable] [--extras NAME[,NAME]] [--keep-packages DIR] [--print-key]
#
# --keep-packages keeps the system packages that were downloaded, and installs from there when they are missing again.
# --print-key installs nothing, and prints a text that is equal wherever a copy of the install would serve.
# PYTHON names the interpreter to use. Otherwise it is the first one found that is 3.11 or newer.
# Packages come from where pip's settings say.
#
# To renew the pins, run this in the project's folder:
#   uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
#     --no-header --no-annotate -o constraints.txt
set -euo pipefail

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv='' editable='' extras='' kept='' print_key=''

say() { echo "install: $*" >&2; }
fail() { say "$@"; exit 2; }
has() { command -v "$1" >/dev/null; }

read_arguments() {
  local usage='Usage: deploy/install.sh --venv DIR [--editable] [--extras NAME[,NAME]] [--keep-packages DIR] [--print-key]'
  while (($#)); do
    case $1 in
      --venv) venv=${2:-}; shift || true ;;
      --extras) extras=${2:-}; shift || true ;;
      --keep-packages) kept=${2:+$(realpath -m -- "$2")}; shift || true ;;
      --editable) editable=yes ;;
      --print-key) print_key=yes ;;
      -h | --help) echo "$usage"; exit ;;
      *) fail "Unknown argument $1. $usage" ;;
    esac
    shift || true
  done
  [[ $venv ]] || fail "No folder was named. $usage"
  venv=$(realpath -m -- "$venv")
}

# Without a terminal, sudo could not ask for a password.
can_be_root() { ((EUID == 0)) || { has sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env=http_proxy,https_proxy,no_proxy "$@"; fi
}

has_postgres() {
  local server
  for server in /usr/lib/postgresql/*/bin/postgres; do
    [[ -x $server && -e /usr/share/postgresql/$(cut -d/ -f5 <<<"$server")/extension/hstore.control ]] && return
  done
  has initdb
}

find_python() {
  local name
  for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python3.14 /usr/bin/python3}; do
    "$name" -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo "$name" && return
  done
  return 1
}

missing_packages() {
  local pair
  for pair in git:git rg:ripgrep socat:socat bwrap:bubblewrap redis-server:redis-server setpriv:util-linux; do
    has "${pair%:*}" || echo "${pair#*:}"
  done
  [[ -s /etc/ssl/certs/ca-certificates.crt ]] || ! has apt-get || echo ca-certificates
  [[ ,$extras, != *,dev,* ]] || has npm || echo npm # It fetches the tests' packages.
  has_postgres || echo postgresql # It includes the contrib extensions.
  if [[ ! -x $venv/bin/python && ! ${PYTHON:-} ]] && ! find_python >/dev/null; then
    # Ubuntu 22.04's own Python is 3.10.
    if grep -qs 'VERSION_CODENAME=jammy' /etc/os-release; then echo python3.11-venv; else echo python3-venv; fi
  fi
}

# Runs as root. Querywright starts servers of its own, so the packages' services are kept from starting.
# Arguments: the folder of kept packages or nothing, then the packages.
apt_install() {
  local kept=$1 policy=/usr/sbin/policy-rc.d service fresh=()
  local install=(apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends)
  shift
  [[ ! $kept ]] || install+=(-o "Dir::Cache::Archives=$kept" -o APT::Keep-Downloaded-Packages=true)
  export DEBIAN_FRONTEND=noninteractive
  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  for service in postgresql redis-server; do
    [[ " $* " != *" $service "* || -e /etc/init.d/$service ]] || fresh+=("$service")
  done
  if [[ $kept ]] && compgen -G "$kept/*.deb" >/dev/null && "${install[@]}" "$kept"/*.deb "$@" >/dev/null; then
    echo "install: Took them from $kept" >&2
  else
    apt-get -qq update || echo 'install: Some package lists could not be updated. Going on with the rest.' >&2
    "${install[@]}" "$@" >/dev/null
  fi
  [[ ! $kept ]] || rm -rf "${kept:?}/partial" "$kept/lock" # Only root could read these.
  for service in "${fresh[@]}"; do
    systemctl disable --quiet "$service" 2>/dev/null || true # Nor at the next boot.
  done
}

install_system_packages() {
  local packages
  mapfile -t packages < <(missing_packages)
  ((${#packages[@]})) || return 0
  has apt-get || fail "These are missing, and there is no apt-get: ${packages[*]}. Install them, then run this again."
  can_be_root || fail "Installing needs root, and sudo is not available. Ask an administrator to run:" \
    "apt-get install ${packages[*]}"
  say "Installing ${packages[*]}"
  [[ ! $kept ]] || mkdir -p "$kept"
  as_root bash -ec "$(declare -f apt_install); apt_install \"\$@\"" apt_install "$kept" "${packages[@]}" ||
    fail "apt-get could not install ${packages[*]}. Its reason is above."
}

sandbox_works() { bwrap --unshare-all --unshare-user --ro-bind / / --proc /proc true 2>/dev/null; }

# Ubuntu 24.04 lets only programs with an AppArmor profile use user namespaces. This gives bubblewrap one, which
# is narrower than lifting the rule for the whole machine.
allow_sandbox() {
  local profile=/etc/apparmor.d/querywright-bwrap
  grep -qsx 1 /proc/sys/kernel/apparmor_restrict_unprivileged_userns || return 0
  ! sandbox_works || return 0
  if can_be_root; then
    say "Allowing bubblewrap to use user namespaces, in $profile"
    printf 'abi <abi/4.0>,\nprofile querywright-bwrap %s flags=(unconfined) {\n  userns,\n}\n' \
      "$(realpath "$(command -v bwrap)")" | as_root tee "$profile" >/dev/null &&
      as_root apparmor_parser --replace "$profile" && sandbox_works && return
  fi
  say "AppArmor keeps bubblewrap from making a sandbox. Run this script once with sudo rights, outside any container."
}

make_venv() {
  local python
  ! "$venv/bin/python" -c 'import pip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || return 0
  [[ -e $venv/pyvenv.cfg || ! $(ls -A "$venv" 2>/dev/null) ]] ||
    fail "$venv holds other files. Name a new or empty folder with --venv."
  python=$(find_python) || fail "No Python 3.11 or newer with venv was found. Install one, and name it in PYTHON."
  say "Making $venv with $("$python" --version)"
  "$python" -m venv --clear "$venv" || fail "Cannot make $venv. Name a writable folder with --venv."
}

# Of all that decides what is installed. An editable install follows the source by itself.
fingerprint() {
  {
    echo "${editable:+$project} $venv $editable"
    cat pyproject.toml constraints.txt
    [[ $editable ]] || find app harness -xtype f -not -path '*/__pycache__/*' -print0 | sort -z | xargs -0 sha256sum
  } | sha256sum
}

# A virtual environment works only at its own path and with its own interpreter, and packages only on their system.
install_key() {
  local python
  cd "$project"
  {
    fingerprint
    echo "$extras $(uname -m)"
    cat /etc/os-release deploy/install.sh
    ! python=$(find_python) || "$python" -c 'import sys; print(sys.base_prefix, sys.version)'
  } | sha256sum | cut -c-32
}

# uv does not read pip's settings, so they are handed to it. This fails if one has no counterpart there.
adopt_pip_settings() {
  local settings section name value
  settings=$("$venv/bin/python" -m pip config list) || return
  for section in global install :env:; do # The later one wins.
    while IFS='=' read -r name value; do
      value=${value:1:-1} && read -r value <<<"${value//\\n/ }"
      case ${name#"$section."} in
        index-url) export UV_INDEX_URL=$value ;;
        extra-index-url) export UV_EXTRA_INDEX_URL=$value UV_INDEX_STRATEGY=unsafe-best-match ;; # As pip chooses.
        find-links) export UV_FIND_LINKS=${value// /,} ;;
        trusted-host) export UV_INSECURE_HOST=$value ;;
        cert) export SSL_CERT_FILE=$value ;;
        no-index | proxy | client-cert | keyring-provider | no-binary | only-binary | require-hashes) return 1 ;;
      esac
    done <<<"$settings"
  done
}

pip_install() {
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt "$@"
}

uv_install() (
  adopt_pip_settings && { [[ -x $venv/bin/uv ]] || pip_install --quiet uv; } &&
    "$venv/bin/uv" pip install --quiet --system-certs --python "$venv/bin/python" --constraints constraints.txt \
      --reinstall-package querywright "$@"
)

install_project() {
  local stamp=$venv/.querywright-installed target=(${editable:+--editable} ".${extras:+[$extras]}") base
  cd "$project"
  base=$(fingerprint)
  # An install with extras also serves a request for none.
  if [[ -x $venv/bin/querywright && -x $venv/bin/python ]] && grep -qsF -- "$base ${extras:+[$extras]}" "$stamp"; then
    return
  fi
  make_venv
  say "Installing Querywright${extras:+ with the extras $extras} into $venv"
  rm -f "$stamp"
  if ! uv_install "${target[@]}" >&2; then
    say "uv cannot do it with these settings, so pip does, which is slower"
    pip_install "${target[@]}" >&2 || fail "pip could not install it. Its reason is above."
  fi
  "$venv/bin/python" -I deploy/precompile.py
  echo "$base [$extras]" >"$stamp"
}

read_arguments "$@"
[[ ! $print_key ]] || { install_key; exit; }
install_system_packages
allow_sandbox
install_project
