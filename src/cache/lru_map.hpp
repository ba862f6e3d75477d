#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <unordered_map>
#include <utility>

namespace shapejit::cache {

/// A map that drops its least recently used items once their costs pass a capacity. The newest
/// item always stays. It is not thread-safe.
template <class K, class V, class Hash = std::hash<K>>
class LruMap {
 public:
  explicit LruMap(std::size_t capacity) : capacity_(capacity) {}
  LruMap(const LruMap&) = delete;
  LruMap& operator=(const LruMap&) = delete;

  /// Marks the item as used. Null if absent; valid until the item is dropped.
  [[nodiscard]] V* find(const K& key) {
    const auto found = items_.find(key);
    if (found == items_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second.position);
    return &found->second.value;
  }

  /// Adds the item, or replaces the one of that key.
  void insert(K key, V value, std::size_t cost = 1) {
    erase(key);
    Order position(1);  // Allocated first, so that a failure leaves map and order in step.
    const auto added =
        items_.emplace(std::move(key), Item{std::move(value), cost, position.begin()}).first;
    position.front() = &added->first;
    order_.splice(order_.begin(), position);
    cost_ += cost;
    while (cost_ > capacity_ && order_.size() > 1) erase(*order_.back());
  }

  void erase(const K& key) {
    const auto found = items_.find(key);
    if (found == items_.end()) return;
    cost_ -= found->second.cost;
    order_.erase(found->second.position);
    items_.erase(found);
  }

  void clear() {
    order_.clear();
    items_.clear();
    cost_ = 0;
  }

  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] std::size_t cost() const { return cost_; }

 private:
  using Order = std::list<const K*>;

  struct Item {
    V value;
    std::size_t cost;
    typename Order::iterator position;
  };

  std::size_t capacity_;
  std::size_t cost_ = 0;
  std::unordered_map<K, Item, Hash> items_;
  Order order_;  ///< The keys of `items_`, most recently used first.
};

}  // namespace shapejit::cache
