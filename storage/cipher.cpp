#include "storage/cipher.hpp"

#include <memory>

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "core/base/encoding.hpp"
#include "core/base/ensure.hpp"
#include "core/base/text.hpp"
#include "os/files.hpp"
#include "os/system.hpp"

namespace aloft::storage {
namespace {

constexpr int nonce_bytes = 12;
constexpr int tag_bytes = 16;
constexpr std::string_view field_mark = "aloft-sealed:";

enum direction { decrypt = 0, encrypt = 1 };

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

/// Makes `tag` when it encrypts, and checks it when it decrypts.
std::optional<std::string> transform(direction way, std::string_view key, std::string_view nonce,
                                     std::string_view input, std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context{EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free};
  std::string output(input.size(), '\0');
  auto* out = reinterpret_cast<unsigned char*>(output.data());
  int length = 0;
  const bool ok =
      context &&
      EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, bytes_of(key), bytes_of(nonce), way) ==
          1 &&
      EVP_CipherUpdate(context.get(), out, &length, bytes_of(input), static_cast<int>(input.size())) == 1 &&
      (way == encrypt ||
       EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_SET_TAG, tag_bytes, tag.data()) == 1) &&
      EVP_CipherFinal_ex(context.get(), out + length, &length) == 1 &&
      (way == decrypt ||
       EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, tag_bytes, tag.data()) == 1);
  return ok ? std::optional{std::move(output)} : std::nullopt;
}

} // namespace

cipher::cipher(std::string key) : key_{std::move(key)} {
  ensure(key_.size() == key_bytes, "a key has 32 bytes");
}

result<cipher> cipher::from_key_file(const std::string& path) {
  if (!os::exists(path))
    ALOFT_TRY(os::replace_file(path, os::random_bytes(key_bytes), os::durability::synced));
  ALOFT_LET(key, os::read_file(path));
  if (key.size() != key_bytes)
    return fail(ec::invalid, fmt::format("the key in {} is damaged", quote(path)),
                "restore it; or delete it, which fails the jobs that have not ended");
  return cipher{std::move(key)};
}

std::string cipher::seal(std::string_view plain) const {
  const auto nonce = os::random_bytes(nonce_bytes);
  std::string tag(tag_bytes, '\0');
  const auto encrypted = transform(encrypt, key_, nonce, plain, tag);
  ensure(encrypted.has_value(), "OpenSSL offers AES-256-GCM");
  return nonce + *encrypted + tag;
}

result<std::string> cipher::unseal(std::string_view sealed) const {
  if (sealed.size() >= nonce_bytes + tag_bytes) {
    std::string tag{sealed.substr(sealed.size() - tag_bytes)};
    const auto encrypted = sealed.substr(nonce_bytes, sealed.size() - nonce_bytes - tag_bytes);
    if (auto plain = transform(decrypt, key_, sealed.substr(0, nonce_bytes), encrypted, tag))
      return std::move(*plain);
  }
  return fail(ec::invalid, "it was encrypted with another key than the one in state/secret.key");
}

void cipher::seal_field(std::string& text) const {
  // One that another key sealed stays so, for when that key is put back.
  if (!text.starts_with(field_mark))
    text = std::string{field_mark} + to_base64(seal(text));
}

bool cipher::unseal_field(std::string& text) const {
  if (!text.starts_with(field_mark))
    return false;
  auto plain = unseal(from_base64(text.substr(field_mark.size())).value_or(""));
  if (plain)
    text = std::move(*plain);
  return plain.has_value();
}

std::string cipher::derive(std::string_view purpose) const {
  std::string derived(key_bytes, '\0');
  ensure(HMAC(EVP_sha256(), key_.data(), static_cast<int>(key_.size()), bytes_of(purpose), purpose.size(),
              reinterpret_cast<unsigned char*>(derived.data()), nullptr) != nullptr,
         "OpenSSL offers HMAC-SHA256");
  return derived;
}

} // namespace aloft::storage
