#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

/// The small parts that a pod's JSON is made of, and how layers of it merge.
namespace aloft::kubernetes {

using nlohmann::json;

/// Builds an object without the guesses that braces make json take.
json object(std::initializer_list<std::pair<const char*, json>> members);
json list_of(json item);

/// Null if there is none.
const json& member(const json& from, const std::string& key);

/// The kubelet expands `$(NAME)` in a command, and reads `$$` as `$`.
std::string literal(std::string_view argument);
json shell_command(std::string_view script);

json mount(const char* volume, const std::string& path);
json empty_directory(const char* volume);
json variable(const std::string& name, const std::string& value);

/// A container's `env`. NVIDIA's images ask for every GPU of the node unless they are told otherwise.
json no_gpus();

/// An init container with the image of the task's, and no GPU.
json preparing_container(const char* name, const json& main, json command);

void request_devices(json& container, const std::string& resource, std::int64_t count);

/// By the rules of pod_config. `name` is the field that both are the value of.
void merge(json& base, const json& stronger, const std::string& name = {});

} // namespace aloft::kubernetes
