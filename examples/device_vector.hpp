#pragma once

// The examples' own memory. shapejit takes any device pointer and allocates nothing.

#include <cuda_runtime_api.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

template <class T>
class DeviceVector {
 public:
  explicit DeviceVector(std::size_t size) : size_(size) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, size * sizeof(T)));
    memory_.reset(memory, cudaFree);
  }
  DeviceVector(std::initializer_list<T> values) : DeviceVector(values.size()) { upload(values); }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] std::size_t size() const { return size_; }

  void upload(const std::vector<T>& values) {
    check(cudaMemcpy(data(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  }

  [[nodiscard]] std::vector<T> download() const {
    std::vector<T> values(size_);
    check(cudaMemcpy(values.data(), data(), size_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_;
};

template <class T>
void print(const char* name, const DeviceVector<T>& vector) {
  std::cout << name << ":";
  for (const T& value : vector.download()) std::cout << " " << value;
  std::cout << "\n";
}
