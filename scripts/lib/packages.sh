# shellcheck shell=bash
# Installs what the scripts need: Debian packages, and Python tools in an environment of their own.

cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/aloft

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_packages NAME...: installs the Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Needed, by their Debian 12 names: $*" >&2
    return
  fi
  local installed name missing=()
  installed=$(dpkg-query -Wf '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for name; do
    grep -qxF "installed $name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >&2
}

# need_python_tools: puts the tools of scripts/requirements.txt on PATH.
need_python_tools() {
  local tools
  tools=$cache_dir/python-$(sha256sum <scripts/requirements.txt | head -c 12)
  mkdir -p "$cache_dir"
  # Two scripts at once would clear each other's half-made environment.
  {
    flock 8
    if [[ ! -e $tools/.complete ]]; then
      need_packages ca-certificates python3-venv
      /usr/bin/python3 -m venv --clear "$tools"
      "$tools/bin/pip" install --quiet --no-compile --disable-pip-version-check -r scripts/requirements.txt >&2
      touch "$tools/.complete"
    fi
  } 8>"$tools.lock"
  PATH=$tools/bin:$PATH
}

# need_skypilot: installs the release that aloft is compared with, and sets ALOFT_SKYPILOT to its folder.
need_skypilot() {
  local version=0.14.3
  export ALOFT_SKYPILOT=$cache_dir/skypilot-kubernetes-$version
  need_packages ca-certificates iproute2 netcat-openbsd python3-venv socat util-linux
  [[ ! -e $ALOFT_SKYPILOT/.complete ]] || return 0
  echo "Installing SkyPilot $version in $ALOFT_SKYPILOT" >&2
  /usr/bin/python3 -m venv --clear "$ALOFT_SKYPILOT"
  "$ALOFT_SKYPILOT/bin/pip" install --quiet --disable-pip-version-check "skypilot[kubernetes]==$version" >&2
  touch "$ALOFT_SKYPILOT/.complete"
}
