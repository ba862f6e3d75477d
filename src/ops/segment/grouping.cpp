#include "ops/segment/grouping.hpp"

#include "ops/sort/scan.hpp"
#include "support/arithmetic.hpp"

namespace shapejit::ops::segment {
namespace {

constexpr std::string_view grouping_path = "segment/grouping.cuh";

bool is_derived(Segments form) { return form == Segments::lengths || has_ids(form); }

}  // namespace

Grouping::Arrays::Arrays(WorkspaceLayout& memory, Segments form, const SegmentSizes& sizes) {
  if (!is_derived(form)) return;
  offsets = memory.take<device::i32>(sizes.segments + 1);
  faulty = memory.take<device::u32>(1);
  if (form == Segments::ids) order = memory.take<device::i32>(sizes.entries);
}

Grouping::Grouping(Program& program, Segments form) : form_(form) {
  if (!is_derived(form)) return;
  offsets_kernel_ =
      add_list_kernel(program, grouping_path, has_ids(form) ? "find_offsets" : "sum_lengths");
  if (form != Segments::ids) return;
  keys_kernel_ = add_list_kernel(program, grouping_path, "make_keys");
  sort_.emplace(program, DType::u32);
}

std::size_t Grouping::scratch_bytes(Segments form, const SegmentSizes& sizes) {
  if (form == Segments::lengths) return chain_bytes(list_launch(sizes.segments).grid[0]);
  WorkspaceLayout scratch;
  if (form == Segments::ids) take_sort(scratch, sizes.entries, sizes.segments);
  return scratch.used();
}

device::Csr Grouping::csr(const Structure& structure, const Arrays& arrays) const {
  const SegmentSizes& sizes = structure.sizes;
  if (form_ == Segments::grouped) {
    const auto* const offsets = static_cast<const device::i32*>(structure.list.data);
    return {.offsets = {offsets},
            .segments = {narrow(sizes.segments)},
            .entries = narrow(sizes.entries),
            .order = offsets + sizes.segments + 1,
            .faulty = {static_cast<const device::u32*>(structure.list.data)}};
  }
  device::Csr csr{.offsets = is_derived(form_) ? device::IndexList{arrays.offsets} : structure.list,
                  .first_listed = form_ == Segments::ends || form_ == Segments::starts ? 1U : 0U,
                  .segments = {narrow(sizes.segments)},
                  .entries = narrow(sizes.entries),
                  .order = arrays.order,
                  .faulty = {arrays.faulty}};
  if (form_ == Segments::ends) csr.listed = static_cast<device::u32>(sizes.segments);
  if (form_ != Segments::starts && form_ != Segments::fixed) return csr;

  // Steps that are rounded up put the last offset at the end of the entries.
  csr.listed = 0;
  csr.step =
      static_cast<device::u32>(ceil_div(sizes.entries, std::max<std::int64_t>(sizes.segments, 1)));
  if (form_ == Segments::starts && sizes.segments > 0) {
    csr.offsets.data =
        static_cast<const std::byte*>(csr.offsets.data) + csr.offsets.element_bytes();
    csr.listed = static_cast<device::u32>(sizes.segments - 1);
    csr.unread = 1;
  }
  return csr;
}

void Grouping::launch(const Queue& queue, const Structure& structure, const Arrays& arrays,
                      void* scratch) const {
  const device::i32 entries = narrow(structure.sizes.entries);
  const device::i32 segments = narrow(structure.sizes.segments);
  if (form_ == Segments::lengths) {
    queue.fill(scratch, 0, scratch_bytes(form_, structure.sizes));
    queue.launch(
        offsets_kernel_, list_launch(segments),
        device::LengthsParams{structure.list, segments, entries, arrays.offsets,
                              static_cast<device::u64*>(scratch), structure.status, arrays.faulty});
  }
  if (!has_ids(form_)) return;

  device::OffsetsParams params{structure.list, entries,      segments,         arrays.offsets,
                               nullptr,        arrays.order, structure.status, arrays.faulty};
  if (sort_ && entries > 0) {
    WorkspaceLayout memory(scratch);
    const SortArguments sort = take_sort(memory, entries, segments);
    queue.launch(keys_kernel_, list_launch(entries - 1),
                 device::KeysParams{structure.list, entries, segments,
                                    static_cast<device::u32*>(sort.data.keys), structure.status,
                                    arrays.faulty});
    const SortBuffer sorted = sort_->launch(queue, sort);
    params.keys = {sorted.keys};
    params.values = sorted.values;
    params.status = nullptr;
    params.faulty = nullptr;
    params.spoiled = {arrays.faulty};
  }
  find_offsets(queue, offsets_kernel_, params);
}

}  // namespace shapejit::ops::segment
