#include <algorithm>
#include <fcntl.h>
#include <unistd.h>

#include <fmt/core.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>

#include "core/base/text.hpp"
#include "os/files.hpp"
#include "storage/database.hpp"

namespace aloft::storage {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t ballast_bytes = 8 * mib;

std::unexpected<failure> fail_to(std::string_view action, const rocksdb::Status& status) {
  return fail(ec::failed, fmt::format("cannot {}: {}", action, status.ToString()),
              status.IsNoSpace() ? "free some space on that disk" : "");
}

/// RocksDB cannot carry on after a write that met a full disk, so it is given none that might. A file of
/// ballast is deleted when others have filled the disk, which leaves room to take clusters down.
result<void> make_room(const std::string& directory, std::uint64_t bytes) {
  const auto ballast = directory + "/ballast";
  ALOFT_LET(free, os::free_bytes(directory));
  if (free >= 8 * ballast_bytes + bytes && !os::exists(ballast))
    if (const auto file = os::open_file(ballast, O_WRONLY | O_CREAT))
      ::fallocate(file->get(), 0, 0, ballast_bytes);
  if (free >= bytes + mib)
    return {};
  if (::unlink(ballast.c_str()) == 0)
    return make_room(directory, bytes);
  return fail(ec::no_space, fmt::format("cannot store the state: the disk of {} is full", quote(directory)),
              "free some space; nothing is lost");
}

/// Without CURRENT, RocksDB would make a new database here, and then delete the old one's tables as unused.
/// A first start that was cut short has made neither a table nor a log.
result<void> refuse_to_start_over(const std::string& directory) {
  ALOFT_LET(names, os::list_directory(directory));
  const auto has_records = [](const auto& name) { return name.ends_with(".sst") || name.ends_with(".log"); };
  if (os::exists(directory + "/CURRENT") || std::ranges::none_of(names, has_records))
    return {};
  return fail(
      ec::failed, fmt::format("cannot open the state in {}: its file CURRENT is missing", quote(directory)),
      "restore a backup, or write the name of the newest MANIFEST file there as the one line of CURRENT");
}

/// After a power cut a log can have its new size, and zeros for the sectors that were never written. RocksDB
/// takes those for damage if they begin within a record. So this tries again without them, and puts them back
/// unless that helps.
rocksdb::Status open_without_unwritten_sectors(const rocksdb::Options& options, const std::string& directory,
                                               rocksdb::DB** db, const rocksdb::Status& damage) {
  constexpr size_t sector_bytes = 512;
  std::string newest;
  for (const auto& name : os::list_directory(directory).value_or(std::vector<std::string>{}))
    if (name.ends_with(".log") && std::pair{name.size(), name} > std::pair{newest.size(), newest})
      newest = name;
  const auto path = directory + '/' + newest;
  const auto log = os::read_file(path, 1024 * mib).value_or("");
  const auto written = (log.find_last_not_of('\0') + sector_bytes) / sector_bytes * sector_bytes;
  if (written >= log.size() || ::truncate(path.c_str(), static_cast<off_t>(written)) != 0)
    return damage;
  auto status = rocksdb::DB::Open(options, directory, db);
  if (!status.ok() && ::truncate(path.c_str(), static_cast<off_t>(log.size())) != 0)
    return damage;
  return status;
}

class rocksdb_database final : public database {
public:
  rocksdb_database(rocksdb::DB* db, std::string directory) : db_{db}, directory_{std::move(directory)} {}

  result<std::optional<std::string>> get(const std::string& key) const override {
    std::string value;
    const auto status = db_->Get({}, key, &value);
    if (status.IsNotFound())
      return std::nullopt;
    if (!status.ok())
      return fail_to("read the state", status);
    return value;
  }

  result<void> scan(const std::string& prefix, order direction, const visitor& visit) const override {
    // Keys are ASCII. With both bounds, an iterator skips no deleted keys outside the prefix.
    const auto end = prefix + '\xff';
    const rocksdb::Slice lower{prefix};
    const rocksdb::Slice upper{end};
    rocksdb::ReadOptions options;
    options.iterate_lower_bound = &lower;
    options.iterate_upper_bound = &upper;
    const std::unique_ptr<rocksdb::Iterator> at{db_->NewIterator(options)};
    const bool forward = direction == order::ascending;
    forward ? at->SeekToFirst() : at->SeekToLast();
    while (at->Valid() && visit(at->key().ToStringView().substr(prefix.size()), at->value().ToStringView()))
      forward ? at->Next() : at->Prev();
    if (!at->status().ok())
      return fail_to("read the state", at->status());
    return {};
  }

  result<void> write(const batch& changes) override {
    rocksdb::WriteBatch all;
    for (const auto& [key, value] : changes)
      if (const auto status = value ? all.Put(key, *value) : all.Delete(key); !status.ok())
        return fail_to("store the state", status);
    rocksdb::WriteOptions options;
    options.sync = true;
    ALOFT_TRY(make_room(directory_, all.GetDataSize()));
    const auto status = db_->Write(options, &all);
    // A flush in the background has met a full disk. The next daemon needs room to open the state.
    if (status.IsNoSpace())
      ::unlink((directory_ + "/ballast").c_str());
    if (!status.ok())
      return fail_to("store the state", status);
    return {};
  }

  result<void> snapshot(const std::string& directory) override {
    // Its tables are only linked, but its memory is flushed and its log copied.
    ALOFT_TRY(make_room(directory_, 32 * mib));
    rocksdb::Checkpoint* made = nullptr;
    auto status = rocksdb::Checkpoint::Create(db_.get(), &made);
    const std::unique_ptr<rocksdb::Checkpoint> checkpoint{made};
    if (status.ok())
      status = checkpoint->CreateCheckpoint(directory);
    if (!status.ok())
      return fail_to("take a snapshot of the state", status);
    return {};
  }

private:
  std::unique_ptr<rocksdb::DB> db_;
  std::string directory_;
};

} // namespace

result<std::unique_ptr<database>> open_rocksdb(const std::string& directory) {
  rocksdb::BlockBasedTableOptions tables;
  tables.block_cache = rocksdb::NewLRUCache(8 << 20, 2);
  // Each new request is looked up by an id that is absent.
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));

  rocksdb::Options options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  options.create_if_missing = true;
  // Small, so that memory stays low and a restart has little of the log to replay.
  options.write_buffer_size = 8 << 20;
  // With one column family this limits only the room that the log reserves ahead. By default that is more
  // than the ballast frees, so the first write would fill the disk again.
  options.max_total_wal_size = 256 << 10;
  options.max_open_files = 128;
  options.max_file_opening_threads = 1;
  options.max_manifest_file_size = 8 << 20;
  options.manifest_preallocation_size = 64 << 10;
  // The default would silently drop every write after a damaged one; this forgives only a cut-off log.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.info_log_level = rocksdb::WARN_LEVEL;
  options.keep_log_file_num = 2;
  options.max_log_file_size = 1 << 20;
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;

  ALOFT_TRY(os::make_directories(directory));
  ALOFT_TRY(refuse_to_start_over(directory));
  ALOFT_TRY(make_room(directory, 0));
  rocksdb::DB* db = nullptr;
  auto status = rocksdb::DB::Open(options, directory, &db);
  if (status.IsCorruption())
    status = open_without_unwritten_sectors(options, directory, &db, status);
  if (!status.ok())
    return fail_to("open the state in " + quote(directory), status);
  return std::make_unique<rocksdb_database>(db, directory);
}

} // namespace aloft::storage
