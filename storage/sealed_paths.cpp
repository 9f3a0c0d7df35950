#include "storage/sealed_paths.hpp"

#include <functional>
#include <utility>

namespace aloft::storage {
namespace {

using path_visitor = std::function<void(std::string&)>;

void each_path(offer& one, const path_visitor& visit) {
  if (one.bucket_mount_points)
    for (auto& point : *one.bucket_mount_points)
      visit(point);
}

/// Not a volume's name, which is that of a record of its own, and by which it is held.
void each_path(cluster_record& record, const path_visitor& visit) {
  for (auto& part : record.secrets_in_paths)
    visit(part);
  for (auto& one : record.writable_paths)
    visit(one.path);
  for (auto& use : record.volumes) {
    visit(use.target);
    visit(use.sub_path);
    if (use.storage_class)
      visit(*use.storage_class);
    for (auto& [label, value] : std::exchange(use.labels, {})) {
      auto name = label;
      visit(name);
      visit(value);
      use.labels.emplace(std::move(name), std::move(value));
    }
  }
  for (auto& use : record.buckets) {
    for (auto* field : {&use.target, &use.place.account, &use.place.name, &use.path})
      visit(*field);
    for (auto& [name, value] : use.options)
      visit(value);
  }
  each_path(record.offer, visit);
}

} // namespace

std::string encode_cluster(const cluster_record& record, const cipher& key) {
  if (record.secrets_in_paths.empty())
    return to_json(record);
  auto sealed = record;
  if (record.phase == cluster_phase::gone)
    each_path(sealed, [](std::string& field) { field.clear(); });
  else
    each_path(sealed, [&](std::string& field) { key.seal_field(field); });
  return to_json(sealed);
}

std::string encode_offers(const std::vector<offer>& offers, const cluster_record& of, const cipher& key) {
  if (of.secrets_in_paths.empty())
    return to_json(offers);
  auto sealed = offers;
  for (auto& one : sealed)
    each_path(one, [&](std::string& field) { key.seal_field(field); });
  return to_json(sealed);
}

void unseal_paths(cluster_record& record, const cipher& key) {
  if (!record.secrets_in_paths.empty())
    each_path(record, [&](std::string& field) { key.unseal_field(field); });
}

void unseal_paths(std::vector<offer>& offers, const cluster_record& of, const cipher& key) {
  if (!of.secrets_in_paths.empty())
    for (auto& one : offers)
      each_path(one, [&](std::string& field) { key.unseal_field(field); });
}

} // namespace aloft::storage
