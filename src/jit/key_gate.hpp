#pragma once

#include "cache/key.hpp"

#include <condition_variable>
#include <mutex>
#include <unordered_set>

namespace shapejit::jit {

/// Lets one thread at a time work on a key, while other keys go on.
class KeyGate {
 public:
  class Turn {
   public:
    Turn(KeyGate& gate, const cache::Key& key) : gate_(gate), key_(key) {
      std::unique_lock lock(gate.mutex_);
      gate.freed_.wait(lock, [&] { return gate.busy_.insert(key).second; });
    }
    ~Turn() {
      const std::lock_guard lock(gate_.mutex_);
      gate_.busy_.erase(key_);
      gate_.freed_.notify_all();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    KeyGate& gate_;
    cache::Key key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable freed_;
  std::unordered_set<cache::Key> busy_;
};

}  // namespace shapejit::jit
