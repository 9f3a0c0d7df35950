#include "agent/stand_ins.hpp"

#include <unistd.h>

#include "os/files.hpp"

namespace aloft::agent {
namespace {

constexpr std::string_view sudo_for_root = R"sh(#!/bin/sh
# Stands in for sudo where the user is root already.
refuse() { echo "sudo: $1 needs the real sudo, which this node lacks" >&2; exit 1; }
while [ $# -gt 0 ]; do
  case $1 in
    --) shift; break ;;
    -u | -g | --user | --group) case $2 in root | '#0') shift ;; *) refuse "$1 $2" ;; esac ;;
    -uroot | --user=root) ;;
    -u* | -g* | --user=* | --group=*) refuse "$1" ;;
    -p | --prompt) shift ;;
    -i | -s | --login | --shell) [ $# -gt 1 ] || exec "${SHELL:-sh}" ;;
    -*) ;;
    *) break ;;
  esac
  shift
done
[ $# -eq 0 ] || exec env "$@"
)sh";

/// Each try installs into a directory of its own and then links to it, so that jobs may race or be cancelled.
constexpr std::string_view self_installer = R"sh(#!/bin/sh
# Stands in for uv, uvx or conda: installs it if need be, and runs it.
name=${0##*/}
has() { command -v "$1" >/dev/null 2>&1; }

fetch() {
  if has curl; then curl -fsSL --retry 3 -o "$2" -- "$1"
  elif has wget; then wget -q -O "$2" -- "$1"
  elif has python3; then python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' "$1" "$2"
  else echo "aloft: this node has no curl, wget or python3 to fetch $1 with"; return 1
  fi
}

install_uv() {
  [ -z "$ALOFT_UV_INSTALLER" ] && python3 -m pip install -q --target "$try/files" uv 2>/dev/null && return
  fetch "${ALOFT_UV_INSTALLER:-https://astral.sh/uv/install.sh}" "$try/installer.sh" &&
    UV_UNMANAGED_INSTALL=$try/files/bin sh "$try/installer.sh"
}

install_conda() {
  miniforge=https://github.com/conda-forge/miniforge/releases/latest/download/Miniforge3-Linux-$(uname -m).sh
  fetch "${ALOFT_CONDA_INSTALLER:-$miniforge}" "$try/installer.sh" &&
    bash "$try/installer.sh" -b -p "$try/files" >/dev/null
}

tools=$HOME/.local/share/aloft
case $name in
  conda) tool=conda setting=ALOFT_CONDA_INSTALLER prefix=$HOME/miniconda3 ;;
  *) tool=uv setting=ALOFT_UV_INSTALLER prefix=$tools/uv ;;
esac
if [ ! -e "$prefix" ]; then
  echo "aloft: this node has no $tool; installing it as $prefix" >&2
  mkdir -p "$tools" && try=$(mktemp -d "$tools/$tool.XXXXXX") || exit 127
  trap 'rm -rf "$try"; exit 143' HUP INT TERM
  if ! "install_$tool" </dev/null >&2 || [ ! -x "$try/files/bin/$tool" ]; then
    rm -rf "$try"
    echo "aloft: cannot install $tool; use an image that has it, or set $setting to its installer's URL" >&2
    exit 127
  fi
  trap - HUP INT TERM
  rm -f "$try/installer.sh"
  ln -sn "$try/files" "$prefix" 2>/dev/null || rm -rf "$try"
fi
exec "$prefix/bin/$name" "$@"
)sh";

result<void> provide(const std::string& file, std::string_view script) {
  return os::read_file(file) == script ? result<void>{}
                                       : os::replace_file(file, script, os::durability::cached, 0755);
}

} // namespace

result<std::string> provide_stand_ins(const node& here) {
  auto directory = here.root + "/bin";
  ALOFT_TRY(os::make_directories(directory));
  for (const auto* name : {"/uv", "/uvx", "/conda"})
    ALOFT_TRY(provide(directory + name, self_installer));
  if (::geteuid() == 0)
    ALOFT_TRY(provide(directory + "/sudo", sudo_for_root));
  return directory;
}

} // namespace aloft::agent
