#pragma once

#include <string>
#include <string_view>

#include "core/base/failure.hpp"

namespace aloft::storage {

/// Encrypts what may hold secrets, with AES-256-GCM. May be used from any thread.
class cipher {
public:
  static constexpr size_t key_bytes = 32;

  explicit cipher(std::string key);

  /// Reads the key from a file of mode 0600, and makes the file if it is missing.
  static result<cipher> from_key_file(const std::string& path);

  /// A nonce, the ciphertext and its tag.
  std::string seal(std::string_view plain) const;
  result<std::string> unseal(std::string_view sealed) const;

  /// For one field of a record. Only a field that this key sealed is changed back.
  void seal_field(std::string& text) const;
  bool unseal_field(std::string& text) const;

  /// 32 secret bytes that are always the same for one purpose, and so need no storing.
  std::string derive(std::string_view purpose) const;

private:
  std::string key_;
};

} // namespace aloft::storage
