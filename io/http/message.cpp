#include "io/http/message.hpp"

#include <algorithm>
#include <cstdint>

#include <curl/curl.h>

#include "core/base/text.hpp"

namespace aloft::io::http {
namespace {

std::string part_of(CURLU* parsed, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK)
    return {};
  const std::unique_ptr<char, decltype(&curl_free)> owner{text, curl_free};
  return text;
}

} // namespace

std::optional<std::string_view> response::header(std::string_view name) const {
  for (const auto& candidate : headers)
    if (equals_ignoring_case(candidate.name, name))
      return candidate.value;
  return std::nullopt;
}

std::optional<duration> response::retry_after() const {
  const auto seconds = parse_number<std::uint32_t>(header("Retry-After").value_or(""));
  return seconds ? std::optional<duration>{std::chrono::seconds{*seconds}} : std::nullopt;
}

void response::add_head_line(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    const auto words = split(trim(line), ' ');
    status = words.size() > 1 ? parse_number<int>(words[1]).value_or(0) : 0;
    headers.clear();
  } else if (const auto colon = line.find(':'); colon != std::string_view::npos) {
    headers.push_back({std::string{line.substr(0, colon)}, std::string{trim(line.substr(colon + 1))}});
  }
}

std::string url::authority() const {
  return port == (secure ? "443" : "80") ? host : host + ":" + port;
}

bool url::is_loopback() const {
  const bool numeric = std::all_of(host.begin(), host.end(), [](char c) { return is_digit(c) || c == '.'; });
  return host == "localhost" || host == "[::1]" || (numeric && host.starts_with("127."));
}

result<url> parse_url(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed{curl_url(), curl_url_cleanup};
  const auto code = text.contains('\0')
                        ? CURLUE_MALFORMED_INPUT
                        : curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), CURLU_PATH_AS_IS);
  // The text stays out of the message, since a URL may hold a password.
  if (code != CURLUE_OK)
    return fail(ec::invalid, std::string{"the server's URL is not valid: "} + curl_url_strerror(code));
  const auto scheme = part_of(parsed.get(), CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https")
    return fail(ec::invalid, "the server's URL must start with http:// or https://");
  url out{scheme == "https", part_of(parsed.get(), CURLUPART_HOST), part_of(parsed.get(), CURLUPART_PORT),
          part_of(parsed.get(), CURLUPART_PATH)};
  if (const auto query = part_of(parsed.get(), CURLUPART_QUERY); !query.empty())
    out.target += "?" + query;
  return out;
}

} // namespace aloft::io::http
