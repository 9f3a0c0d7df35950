/// A library that is preloaded into the image's sshd, and makes every login name mean the node's own user.
/// A client cannot know that user's name; and in images the account is often locked, has no shell, or does
/// not exist. It links to no C library, so that it takes the one that sshd has, glibc or musl.

#include <pwd.h>
#include <shadow.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "variables.hpp"

namespace {

using namespace aloft::agent::preload;

passwd entry;
char entry_text[4096];

/// Null in a session's own process, which has other variables.
passwd* own_account() {
  entry = {};
  entry.pw_name = getenv(name_variable);
  entry.pw_dir = getenv(home_variable);
  entry.pw_shell = getenv(shell_variable);
  entry.pw_passwd = const_cast<char*>("*");
  entry.pw_gecos = const_cast<char*>("");
  entry.pw_uid = getuid();
  entry.pw_gid = getgid();
  return entry.pw_name != nullptr && entry.pw_dir != nullptr && entry.pw_shell != nullptr ? &entry : nullptr;
}

} // namespace

extern "C" {

passwd* getpwnam(const char* name) {
  // The account in which a root sshd talks to strangers must stay unprivileged.
  const bool is_for_separation = strcmp(name, "sshd") == 0 || strcmp(name, "ssh") == 0 ||
                                 strcmp(name, "_sshd") == 0 || strcmp(name, "nobody") == 0;
  passwd* found = is_for_separation && getuid() == 0 ? nullptr : own_account();
  if (found == nullptr)
    getpwnam_r(name, &entry, entry_text, sizeof entry_text, &found);
  return found;
}

passwd* getpwuid(uid_t id) {
  passwd* found = id == getuid() ? own_account() : nullptr;
  if (found == nullptr)
    getpwuid_r(id, &entry, entry_text, sizeof entry_text, &found);
  return found;
}

spwd* getspnam(const char*) {
  return nullptr;
}

} // extern "C"
