#include "core/base/text.hpp"
#include "ctl/commands.hpp"
#include "ctl/console.hpp"

namespace aloft::ctl {
namespace {

constexpr std::string_view bash_script = R"sh(# Completion of aloftctl in bash.
_aloftctl() {
  local rest=${COMP_LINE:0:COMP_POINT} words=() piece kind line
  # bash also divides words at = and :, so those that no space divides are joined again.
  for piece in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ ${#words[@]} == 0 || $rest == [[:space:]]* ]]; then
      words+=("")
      rest=${rest#"${rest%%[![:space:]]*}"}
    fi
    words[${#words[@]} - 1]+=${rest:0:${#piece}}
    rest=${rest:${#piece}}
  done
  COMPREPLY=()
  {
    read -r kind
    while IFS= read -r line; do COMPREPLY+=("${line%%$'\t'*}"); done
  } < <(command aloftctl __complete "${words[@]:1}" 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
  esac
}
complete -F _aloftctl aloftctl
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef aloftctl
# Completion of aloftctl in zsh.
_aloftctl() {
  local -a lines candidates
  lines=("${(@f)$(command aloftctl __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
  candidates=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
  compset -P 1 '--[^=]##='
  (($#candidates)) && _describe aloftctl candidates && return
  case $lines[1] in
    files) _files ;;
    directories) _files -/ ;;
    *) return 1 ;;
  esac
}
# As a file on fpath this is the function's first call; otherwise it is being sourced.
if [[ $funcstack[1] == _aloftctl ]]; then _aloftctl "$@"; else compdef _aloftctl aloftctl; fi
)sh";

constexpr std::string_view fish_script = R"sh(# Completion of aloftctl in fish.
function __aloftctl_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l last (commandline -ct)
    set -l flag (string match -r -- '^--[^=]+=' "$last")
    set -l value (string replace -r -- '^--[^=]+=' '' "$last")
    set -l lines (command aloftctl __complete $words "$last" 2>/dev/null)
    switch "$lines[1]"
        case files
            set -a lines (__fish_complete_path "$value")
        case directories
            set -a lines (__fish_complete_directories "$value")
    end
    set -e lines[1]
    string join \n -- "$flag"$lines
end
complete -c aloftctl -f -a '(__aloftctl_complete)'
)sh";

outcome completion(const arguments& given) {
  const auto& shell = given.words.front();
  if (shell != "bash" && shell != "zsh" && shell != "fish")
    return usage_error("there is no completion for " + quote(shell), "choose bash, zsh or fish");
  print(shell == "bash" ? bash_script : shell == "zsh" ? zsh_script : fish_script);
  return done;
}

constexpr command completion_table[] = {
    {"completion",
     "bash|zsh|fish",
     1,
     1,
     completion,
     "Print the script that completes aloftctl in a shell",
     "It completes commands, flags and files, and the names of clusters if the daemon runs.\n"
     "The package installs all three.",
     {},
     false,
     "completion bash > ~/.local/share/bash-completion/completions/aloftctl\n"
     "completion zsh > \"${fpath[1]}/_aloftctl\"\n"
     "completion fish > ~/.config/fish/completions/aloftctl.fish"},
};

} // namespace

std::span<const command> completion_commands() {
  return completion_table;
}

} // namespace aloft::ctl
