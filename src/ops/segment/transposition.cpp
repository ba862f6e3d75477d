#include "ops/segment/transposition.hpp"

#include "ops/sort/scan.hpp"

#include <algorithm>

namespace shapejit::ops::segment {
namespace {

constexpr std::string_view transpose_path = "segment/transpose.cuh";

struct Scratch {
  Scratch(WorkspaceLayout& memory, const SegmentSizes& sizes)
      : sort(take_sort(memory, sizes.entries, sizes.rows)),
        labelling(memory.take_bytes(Labelling::scratch_bytes(sizes))),
        chain_size(chain_bytes(list_launch(sizes.entries).grid[0])),
        chain(static_cast<device::u64*>(memory.take_bytes(chain_size))) {}

  SortArguments sort;
  void* labelling;
  std::size_t chain_size;
  device::u64* chain;
};

}  // namespace

Labelling::Labelling(Program& program)
    : partition_(program), kernel_(add_list_kernel(program, transpose_path, "label_entries")) {}

std::size_t Labelling::scratch_bytes(const SegmentSizes& sizes) {
  return gather::Partition::workspace_bytes(sizes.entries + sizes.segments, device::list_tile);
}

device::Labels Labelling::take_labels(WorkspaceLayout& memory, const SegmentTranspose& problem,
                                      const SegmentSizes& sizes) {
  device::Labels labels{memory.take<device::i32>(sizes.entries), memory.take<device::u32>(1),
                        nullptr, nullptr};
  const bool leaves_out = problem.padding_index || !covers_all_entries(problem.segments);
  if (problem.gradient == Gradient::uncoalesced && leaves_out) {
    labels.touched = memory.take<device::u32>(1);
  }
  if (problem.padding_index) labels.skipped = memory.take<device::i32>(sizes.segments + 1);
  return labels;
}

void Labelling::launch(const Queue& queue, const Structure& structure, const device::Csr& csr,
                       const device::Labels& labels, void* keys, void* scratch) const {
  const auto clear = [&](void* words, std::int64_t count) {
    if (words != nullptr) queue.fill(words, 0, static_cast<std::size_t>(4 * count));
  };
  if (csr.entries == 0 && csr.segments.capacity == 0) return clear(labels.faulty, 1);
  clear(labels.skipped, structure.sizes.segments + 1);
  clear(labels.touched, 1);
  const device::Tiling tiling =
      partition_.launch(queue, csr, {.items = device::list_tile}, scratch, structure.status);
  const LaunchShape shape = overlapping(linear_launch(tiling.tiles, device::list_threads));
  queue.launch(kernel_, shape,
               device::LabelParams{csr, tiling, labels, structure.indices,
                                   narrow(structure.sizes.rows), structure.padding_index,
                                   static_cast<device::u32*>(keys), structure.status});
}

Transposed::Transposed(WorkspaceLayout& memory, const SegmentTranspose& problem,
                       const SegmentSizes& sizes)
    : grouped(memory, problem.segments, sizes),
      labels(Labelling::take_labels(memory, problem, sizes)),
      links(memory.take<device::ForwardPosition>(sizes.entries)),
      offsets(memory.take<device::i32>(dx_rows(problem.gradient, sizes) + 1)) {
  if (problem.gradient == Gradient::sparse) {
    row_ids = memory.take<device::i32>(dx_rows(problem.gradient, sizes));
    row_count = memory.take<device::i32>(1);
  }
}

Transposition::Transposition(Program& program, const SegmentTranspose& problem)
    : problem_(problem),
      grouping_(program, problem.segments),
      labelling_(program),
      sort_(program, DType::u32),
      link_kernel_(add_list_kernel(program, transpose_path, "link_entries")) {
  if (problem.gradient == Gradient::dense) {
    offsets_kernel_ = add_list_kernel(program, "segment/grouping.cuh", "find_offsets");
  }
}

std::size_t Transposition::scratch_bytes(const SegmentTranspose& problem,
                                         const SegmentSizes& sizes) {
  WorkspaceLayout memory;
  [[maybe_unused]] const Scratch scratch(memory, sizes);
  return std::max(memory.used(), Grouping::scratch_bytes(problem.segments, sizes));
}

void Transposition::launch(const Queue& queue, const Structure& structure,
                           const Transposed& transposed, void* scratch) const {
  const SegmentSizes& sizes = structure.sizes;
  const bool sparse = problem_.gradient == Gradient::sparse;
  grouping_.launch(queue, structure, transposed.grouped, scratch);

  WorkspaceLayout memory(scratch);
  const Scratch parts(memory, sizes);
  if (sparse) queue.fill(parts.chain, 0, parts.chain_size);
  const device::Csr csr = forward_csr(structure, transposed);
  labelling_.launch(queue, structure, csr, transposed.labels, parts.sort.data.keys,
                    parts.labelling);

  const SortBuffer sorted = sort_.launch(queue, parts.sort);
  queue.launch(link_kernel_, list_launch(sizes.entries),
               device::LinkParams{.csr = csr,
                                  .labels = transposed.labels,
                                  .keys = static_cast<const device::u32*>(sorted.keys),
                                  .positions = sorted.values,
                                  .links = transposed.links,
                                  .rows = narrow(sizes.rows),
                                  .offsets = transposed.offsets,
                                  .row_ids = transposed.row_ids,
                                  .row_count = transposed.row_count,
                                  .chain = sparse ? parts.chain : nullptr});
  if (sparse) return;
  find_offsets(queue, offsets_kernel_,
               {.keys = {sorted.keys},
                .entries = narrow(sizes.entries),
                .segments = narrow(sizes.rows),
                .offsets = transposed.offsets});
}

device::Csr Transposition::forward_csr(const Structure& structure,
                                       const Transposed& transposed) const {
  return grouping_.csr(structure, transposed.grouped);
}

device::Csr Transposition::transposed_csr(const SegmentSizes& sizes,
                                          const Transposed& transposed) const {
  return {.offsets = {transposed.offsets},
          .segments = {narrow(dx_rows(problem_.gradient, sizes)), transposed.row_count},
          .entries = narrow(sizes.entries),
          .faulty = {transposed.labels.faulty}};
}

}  // namespace shapejit::ops::segment
