#pragma once

#include "core/base/ids.hpp"
#include "core/base/time.hpp"
#include "storage/database.hpp"

/// Deletes old records that no actor holds or will write again. Each goes oldest first, in writes of a
/// bounded size, and may be cut off at any point. They block.
namespace aloft::storage {

/// Those that ended before `cutoff`: users', and those of managed jobs that are over.
result<void> expire_requests(database& db, timestamp cutoff);
/// The last one always stays, since positions count on from it.
result<void> expire_events(database& db, timestamp cutoff);
result<void> expire_audit(database& db, timestamp cutoff);
/// Those of the clusters that went before `cutoff`.
result<void> expire_journals(database& db, timestamp cutoff);
/// The clusters that went before `cutoff`, with their jobs, but for those of managed jobs that are not over.
/// `forget_files` comes first for each, since nothing leads to its logs afterwards.
result<void> expire_history(database& db, timestamp cutoff,
                            const std::function<result<void>(const cluster_id&)>& forget_files);

} // namespace aloft::storage
