#pragma once

#include "core/cluster/record.hpp"
#include "storage/cipher.hpp"

/// A cluster with secrets in its paths has those fields encrypted, and no others, so that it can still be
/// taken down when the key is lost. Once it is gone they are left empty.
namespace aloft::storage {

std::string encode_cluster(const cluster_record& record, const cipher& key);
std::string encode_offers(const std::vector<offer>& offers, const cluster_record& of, const cipher& key);

/// What the key cannot open stays as it is stored.
void unseal_paths(cluster_record& record, const cipher& key);
void unseal_paths(std::vector<offer>& offers, const cluster_record& of, const cipher& key);

} // namespace aloft::storage
