// Uses the library with no GPU: it compiles a kernel, reads a bundle and catches an error by type.

#include <shapejit/shapejit.hpp>

#include <iostream>

int main() {
  const shapejit::Engine engine({.cache_dir = "off"});
  shapejit::MaxPool layer{.shape = {8, 16, 32, 32}, .kernel = 2};
  const bool compiled = engine.warm(layer, shapejit::Target::parse("sm_90")).compiled > 0;
  const auto bundled = shapejit::read_bundle_manifest("kernels.bundle").problems;
  std::cout << std::boolalpha << "compiled " << compiled << ", bundled "
            << (bundled.at(0).problem == layer) << ", width " << output_shape(layer)[3];
  try {
    layer.kernel = 0;
    shapejit::Problem(layer).validate();
  } catch (const shapejit::InputError& error) {
    std::cout << ", refused " << error.field() << "\n";
  }
}
