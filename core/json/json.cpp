#include "core/json/json.hpp"

#include "core/base/encoding.hpp"
#include "core/base/text.hpp"

namespace aloft {
namespace {

/// U+EF80 to U+EFFF are EE BE 80 to EE BF BF.
bool starts_with_byte_escape(std::string_view text) {
  return text.size() >= 3 && text[0] == '\xee' && (text[1] == '\xbe' || text[1] == '\xbf');
}

bool is_plain(unsigned char byte) {
  return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

} // namespace

void append_json_string(std::string& out, std::string_view bytes) {
  out += '"';
  while (!bytes.empty()) {
    size_t length = 0;
    while (length < bytes.size() && is_plain(bytes[length]))
      ++length;
    const auto first = static_cast<unsigned char>(bytes.front());
    if (first >= 0x80 && !starts_with_byte_escape(bytes))
      length = utf8_length(bytes);
    if (length > 0) {
      out += bytes.substr(0, length);
      bytes.remove_prefix(length);
      continue;
    }
    if (first == '\n')
      out += "\\n";
    else if (first == '"' || first == '\\')
      out.append({'\\', bytes.front()});
    else
      out.append(first < 0x80 ? "\\u00" : "\\uef").append(to_hex(bytes.substr(0, 1)));
    bytes.remove_prefix(1);
  }
  out += '"';
}

std::string json_string(std::string_view bytes) {
  std::string out;
  append_json_string(out, bytes);
  return out;
}

std::string json_string_bytes(std::string_view contents) {
  std::string out;
  for (auto at = contents.find('\xee'); at != std::string_view::npos; at = contents.find('\xee')) {
    out += contents.substr(0, at);
    contents.remove_prefix(at);
    const bool escape = starts_with_byte_escape(contents);
    out += escape ? static_cast<char>((contents[1] & 3) << 6 | (contents[2] & 63)) : contents[0];
    contents.remove_prefix(escape ? 3 : 1);
  }
  out += contents;
  return out;
}

} // namespace aloft
