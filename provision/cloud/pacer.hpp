#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/condition.hpp"
#include "provision/cloud/instant.hpp"

namespace aloft::cloud {

class vendor;

/// A vendor's limit: `burst` calls at once, and then one in each `interval`.
struct rate {
  int burst = 1;
  duration interval = 1s;
};

/// By names that are fit for a file.
using rate_limits = std::map<std::string, rate>;

class token_bucket {
public:
  token_bucket(rate limit, instant full_at) : limit_{limit}, full_at_{full_at} {}

  /// When it has a token beyond `held`, which are promised but not spent; never, if they are all it can have.
  instant ready_at(int held) const;
  /// When it would be full again, if `count` tokens were spent at that time.
  instant full_after(int count, instant time) const;
  void spend(instant time) { full_at_ = full_after(1, time); }

private:
  rate limit_;
  instant full_at_;
};

/// Keeps the rate limits of one account.
///
/// The vendor counts a call at some time between its sending and its reply. So the token is held until the
/// reply and only then spent, and calls that the network bunches together still keep the limit.
///
/// The limits hold across a restart too: a quick bucket begins empty, and a slow one is kept in a file.
class pacer {
public:
  /// `scope` tells this pacer's files from those of the vendor's others.
  pacer(vendor& owner, const std::string& scope, const rate_limits& limits);

  /// The right to make one call. Destroy it when the reply has come, and before the pacer.
  class turn {
  public:
    turn(pacer& owner, std::vector<std::string> limits);
    turn(const turn&) = delete;
    turn& operator=(const turn&) = delete;
    ~turn();

    /// A call that is not answered soon after this is taken to have arrived, and holds up no other.
    void note_sending();
    /// Takes `note_sending` back. False if it is too late, and the call needs another turn.
    bool withdraw_sending();

  private:
    friend pacer;
    pacer& owner_;
    std::vector<std::string> limits_;
    instant arrived_by_ = instant::max();
  };

  /// Waits until each of these limits allows a call. Of the calls that could go the oldest does, so one that
  /// waits for a slow limit delays none that does not. Fails with `unavailable` during a long `pause`.
  awaitable<result<std::unique_ptr<turn>>> take(std::vector<std::string> limits);

  /// No call that counts against this limit gets a turn for so long.
  void pause(const std::string& limit, duration length);

private:
  struct bucket {
    token_bucket tokens;
    /// Empty for a quick one.
    std::string file;
    int held = 0;
    instant paused_until;
  };

  instant ready_at(const std::vector<std::string>& limits) const;
  /// Spends the tokens of calls that must have arrived, and returns when the next will have.
  instant settle(instant time);
  void spend(turn& taken, instant time);
  awaitable<void> remember(const bucket& slow);

  vendor& vendor_;
  std::map<std::string, bucket> buckets_;
  std::list<turn*> unspent_;
  /// The limits of each call that waits, oldest first.
  std::list<const std::vector<std::string>*> waiting_;
  io::condition changed_;
};

} // namespace aloft::cloud
