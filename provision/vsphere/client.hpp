#pragma once

#include "provision/vsphere/properties.hpp"
#include "provision/vsphere/session.hpp"

namespace aloft::vsphere {

/// One account's calls to its vCenter.
class client {
public:
  client(session& link, std::string fingerprint) : session_{link}, fingerprint_{std::move(fingerprint)} {}

  awaitable<result<element>> call(std::string purpose, element method, effect kind) const;

  /// All pages. A query with no root starts at the root folder, which it must ask something of: an answer
  /// that lacks even that folder, or has a fault for it, is not taken for an empty vCenter.
  awaitable<result<std::vector<managed_object>>> retrieve(std::string purpose, property_query query) const;

  /// Fails with `not_found` if it does not exist.
  awaitable<result<managed_object>> properties_of(std::string purpose, reference object,
                                                  std::vector<std::string> paths) const;

  /// The machine of that name in a folder.
  awaitable<result<std::optional<reference>>> find_machine(reference folder, std::string name) const;

  /// Calls a `_Task` method, and yields the task's result or fault. It fails with `outcome_unknown` if the
  /// task cannot be followed, or has not ended in that time.
  awaitable<result<element>> run_task(std::string purpose, element method, effect kind,
                                      duration patience) const;

private:
  /// The inner failure is that of a later page, after which it is worth beginning again.
  awaitable<result<result<std::vector<managed_object>>>> read_pages(std::string purpose,
                                                                    property_query query) const;

  session& session_;
  std::string fingerprint_;
};

} // namespace aloft::vsphere
