#include "engine/engine_core.hpp"
#include "harness/elements.hpp"
#include "harness/npy.hpp"
#include "input.hpp"
#include "manifest/values.hpp"
#include "output.hpp"
#include "support/fail.hpp"
#include "support/files.hpp"
#include "support/spelling.hpp"
#include "tensor_files.hpp"
#include "verb.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>

namespace shapejit::tools {
namespace {

struct RunRequest {
  ProblemInput input;
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> sizes;
};

ops::Sizes parse_sizes(const std::vector<std::string>& words) {
  ops::Sizes sizes;
  for (const auto& [name, text] : parse_assignments("--size", "NAME=N", words)) {
    sizes[name] = manifest::read_integer("--size " + name, text);
    if (sizes[name] < 0)
      reject_argument("run", "--size", "{} is {}; it must not be negative", name, text);
  }
  return sizes;
}

/// A backward pass may be given any tensor of its forward pass, though it reads only some.
void drop_unread(const manifest::Entry& entry, const harness::Workload& workload,
                 const ops::Sizes& sizes, Assignments& paths, ops::HostArrays& inputs) {
  const harness::Workload all(entry.op->steps(entry), sizes, [](const Operand&) { return false; });
  for (const auto& [name, slot] : all.slots()) {
    if (workload.slots().contains(name) || paths.erase(std::string(name)) == 0) continue;
    inputs.erase(std::string(name));
    print_note(fmt::format("This pass does not read the values of {}.", name));
  }
}

harness::Workload lay_out(const manifest::Entry& entry, Assignments& paths, ops::HostArrays& inputs,
                          const Assignments& outputs, const ops::Sizes& given) {
  std::vector<ops::Step> steps = entry.op->steps(entry);
  std::erase_if(steps, [](const ops::Step& step) { return step.role == ops::Step::Role::example; });
  std::vector<std::string_view> names;
  for (const Size& size : detail::ProblemAccess::operands(steps.front().problem).sizes) {
    names.push_back(size.name);
  }
  for (const auto& [name, value] : given) {
    if (std::ranges::count(names, name) != 0) continue;
    reject_argument("run", "--size", "names {}, but this problem has {}", name,
                    listed(names, "and"));
  }
  const ops::Sizes sizes = entry.op->sizes(entry, inputs, given);
  harness::Workload workload(steps, sizes, [&](const Operand& tensor) {
    return tensor.kept ? outputs.contains(std::string(tensor.name)) : inputs.contains(tensor.name);
  });
  drop_unread(entry, workload, sizes, paths, inputs);
  return workload;
}

/// The input in which such a fault lies; empty if there is no single one.
std::string culprit(Fault fault, const ops::HostArrays& inputs) {
  constexpr std::pair<Fault, const char*> places[] = {{Fault::offset, "offsets"},
                                                      {Fault::offset, "ends"},
                                                      {Fault::length, "lengths"},
                                                      {Fault::segment_id, "segment_ids"},
                                                      {Fault::index, "indices"},
                                                      {Fault::coordinate, "coordinates"},
                                                      {Fault::repeated_coordinate, "coordinates"}};
  for (const auto& [kind, name] : places) {
    if (kind == fault && inputs.contains(name)) return name;
  }
  return {};
}

/// Gives the outputs in their order. A fault in the device data is an InputError.
std::vector<ops::HostArray> launch(const harness::Workload& workload, const ops::HostArrays& inputs,
                                   const std::vector<Operand>& outputs) {
  const Engine engine;
  const cuda::ContextScope context(core_of(engine).context());
  const cuda::DeviceBuffer set(workload.set_bytes());
  cuda::fill_device(set.data(), 0, set.size());
  for (const auto& [name, array] : inputs) workload.upload(name, array, set.data());
  for (std::size_t step = 0; step < workload.steps().size(); ++step) {
    workload.launch(step, *core_of(engine).load(workload.steps()[step].problem), set.data(),
                    nullptr);
  }
  cuda::synchronize();
  if (const Status status = workload.status(set.data()); !status.ok()) {
    throw InputError(ErrorCode::invalid_file, culprit(status.fault(), inputs), status.message());
  }
  std::vector<ops::HostArray> arrays;
  for (const Operand& tensor : outputs) {
    ops::HostArray array = workload.download(workload.written(tensor, set.data()), set.data());
    arrays.push_back(array.dtype == DType::bf16 ? harness::bf16_to_f32(array) : std::move(array));
  }
  return arrays;
}

/// No file appears until all are written.
void write_outputs(const Assignments& paths, const std::vector<ops::HostArray>& arrays) {
  std::vector<AtomicFile> files;
  for (const auto& [name, path] : paths) {
    const ops::HostArray& array = arrays[files.size()];
    AtomicFile& file = files.emplace_back(path);
    file.write(harness::npy_header(array));
    file.write({reinterpret_cast<const char*>(array.data.data()), array.data.size()});
  }
  for (AtomicFile& file : files) file.commit();
}

void print_outputs(const manifest::Entry& entry, const Assignments& paths,
                   const std::vector<ops::HostArray>& arrays, bool json) {
  Json rows = Json::array();
  for (const auto& [name, path] : paths) {
    const ops::HostArray& array = arrays[rows.size()];
    const std::string dtype = harness::numpy_name(array.dtype);
    rows.push_back({{"name", name}, {"path", path}, {"dtype", dtype}, {"shape", array.shape}});
    if (!json) print_line("{}: {} {} in {}", name, dtype, harness::shape_text(array.shape), path);
  }
  if (json) print_json({{"name", entry.name}, {"outputs", rows}});
  if (rows.empty()) print_note("The problem ran. No --out was given, so nothing was written.");
}

/// Puts the file at fault, or else the case and every input file, before the message.
[[noreturn]] void blame_files(const InputError& error, const manifest::Document& document,
                              const Assignments& paths) {
  std::vector<std::string_view> files;
  for (const auto& [name, path] : paths) {
    if (name == error.field() || error.field().empty()) files.push_back(path);
  }
  if (files.empty()) manifest::blame(document, document.cases.front(), error);
  const std::string message = error.what();
  const std::string start = fmt::format("{}: ", fmt::join(files, ", "));
  throw InputError(error.code(), error.field(),
                   message.starts_with(start) ? message : start + message);
}

int run_case(const RunRequest& request, bool json) {
  Assignments input_paths = parse_assignments("--in", "NAME=FILE, such as x=x.npy", request.inputs);
  const Assignments output_paths =
      parse_assignments("--out", "NAME=FILE, such as y=y.npy", request.outputs);
  const ops::Sizes given = parse_sizes(request.sizes);
  const manifest::Document document = request.input.read(request.name);
  if (document.cases.size() != 1) {
    reject_argument(document.origin, "--name", "must pick one case; there are {}",
                    some_labels(document.cases));
  }
  const Settings settings = resolve_settings({});
  std::vector<std::string> files_read = settings.bundles;
  files_read.insert(files_read.end(), {document.origin, settings.tuning, settings.record});
  for (const auto& [name, path] : input_paths) {
    // A tensor that is read and written, as `dx` is under `accumulate`, may be updated in place.
    const auto update = output_paths.find(name);
    if (update == output_paths.end() || update->second != path) files_read.push_back(path);
  }
  for (const auto& [name, path] : output_paths) {
    if (path == "-" || path == "/dev/stdout") {
      reject_argument("run", "--out", "names stdout, which carries the report; name a file");
    }
    for (const std::string& read : files_read) {
      if (std::error_code absent; std::filesystem::equivalent(path, read, absent)) {
        reject_argument("run", "--out", "names {}, which this run reads", path);
      }
    }
  }
  const manifest::Entry& entry = document.cases.front();
  const Json dtype = manifest::field_of(entry.entry, "dtype");
  ops::HostArrays inputs =
      read_inputs(input_paths, dtype.is_null() ? "" : manifest::read_text("dtype", dtype));

  std::vector<ops::HostArray> arrays;
  try {
    const harness::Workload workload = lay_out(entry, input_paths, inputs, output_paths, given);
    fit_inputs(workload, input_paths, inputs);
    const std::vector<Operand> outputs = find_outputs(workload, output_paths);
    arrays = launch(workload, inputs, outputs);
  } catch (const InputError& error) {
    blame_files(error, document, input_paths);
  }
  write_outputs(output_paths, arrays);
  print_outputs(entry, output_paths, arrays, json);
  return exit_success;
}

}  // namespace

void add_run(CLI::App& app) {
  const auto request = std::make_shared<RunRequest>();
  CLI::App& verb = add_verb(app, "run", "Launch one problem on NumPy files",
                            [request](bool json) { return run_case(*request, json); });
  verb.add_option("--name", request->name, "The case to run, if there are several")
      ->type_name("NAME");
  request->input.add_to(verb);
  add_list(verb, "--in", request->inputs, "NAME=FILE...", "An input, in its logical shape");
  add_list(verb, "--out", request->outputs, "NAME=FILE...", "An output to write");
  add_list(verb, "--size", request->sizes, "NAME=N...",
           "A count that the files do not show, such as segments=100");
}

}  // namespace shapejit::tools
