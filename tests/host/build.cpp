#include "host/build.hpp"

#include "host/store.hpp"
#include "toolchain.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

namespace shapejit::host {
namespace {

namespace fs = std::filesystem;

/// By their names in the build folder.
using Files = std::map<std::string, std::string>;

constexpr const char* unit_name = "shapejit_host_unit.cpp";

bool is_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Rewrites the two forms of `__shared__` that a macro cannot turn into C++.
std::string rewrite_shared(std::string text) {
  const std::string dynamic = "extern __shared__";
  for (std::size_t at = 0; (at = text.find(dynamic, at)) != std::string::npos; ++at) {
    const std::size_t brackets = text.find("[];", at);
    if (brackets > text.find('\n', at) || brackets == std::string::npos) continue;
    std::size_t name = brackets;
    while (is_word(text[name - 1])) --name;
    const std::string variable = text.substr(name, brackets - name);
    text.replace(
        name, brackets + 2 - name,
        "* const " + variable + " = (decltype(" + variable + "))shapejit_host_shared_memory()");
    text.erase(at, dynamic.size());
  }
  const std::string fixed = "static __shared__";
  for (std::size_t at = 0; (at = text.find(fixed, at)) != std::string::npos;) {
    text.replace(at, fixed.size(), "static");
  }
  return text;
}

Files files_of(const Sources& sources) {
  std::string unit =
      "#include \"shapejit_host_shim.cuh\"\n#include \"" + sources.main_name + "\"\n";
  for (std::size_t number = 0; number < sources.name_expressions.size(); ++number) {
    const std::string& expression = sources.name_expressions[number];
    unit +=
        "extern \"C\" __attribute__((externally_visible, visibility(\"default\"))) const "
        "shapejit::host::KernelExport " +
        lowered_name(expression) + " = shapejit::host::Entry<" + expression + ", " +
        std::to_string(number) + ">::kernel;\n";
  }
  Files files{{unit_name, unit},
              {"shapejit_host_abi.hpp", abi_text},
              {"shapejit_host_shim.cuh", shim_text}};
  for (const auto& [name, text] : sources.files) files[name] = rewrite_shared(text);
  return files;
}

std::vector<std::string> command_for(const Sources& sources) {
  // In a whole program, ASan puts red zones around the `__shared__` arrays of templates too.
  std::vector<std::string> command{compiler_path,
                                   "-std=c++20",
                                   "-O" + std::to_string(setting("SHAPEJIT_HOST_OPTIMIZE", 0)),
                                   "-g1",
                                   "-gno-column-info",
                                   "-pipe",
                                   "--param=ggc-min-heapsize=1000000",
                                   "-w",
                                   "-shared",
                                   "-fPIC",
                                   "-fwhole-program",
                                   "-fvisibility=hidden",
                                   "-fno-exceptions",
                                   "-fno-rtti",
                                   "-fno-threadsafe-statics",
                                   "-fno-strict-aliasing",
                                   "-ffp-contract=off",
                                   "-fno-math-errno",
                                   "-fno-stack-protector",
                                   "-fmax-errors=5",
                                   "-fdiagnostics-plain-output",
                                   "-nostdinc",
                                   "-nostdlib",
                                   "-I."};
  // Checks by calls compile about a tenth faster, and compiling is most of a test's time.
  if (dlsym(RTLD_DEFAULT, "__asan_init") != nullptr) {
    command.insert(
        command.end(),
        {"-fsanitize=address,alignment,bounds,shift,signed-integer-overflow",
         "-fsanitize=integer-divide-by-zero,return,unreachable", "-fno-sanitize-recover=all",
         "-fno-sanitize-address-use-after-scope", "--param=asan-use-after-return=0",
         "--param=asan-instrumentation-with-call-threshold=0"});
  }
  command.insert(command.end(), sources.definitions.begin(), sources.definitions.end());
  command.insert(command.end(), {unit_name, "-lgcc", "-o", "module"});
  return command;
}

/// Runs the command in `folder`, with its messages going to the file "log" there.
void run(std::vector<std::string> command, const std::string& folder) {
  command.push_back("-fdebug-prefix-map=" + fs::canonical(folder).string() + "=.");
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // A bare environment keeps the preloaded sanitizers out of the compiler.
  std::string path = "PATH=/usr/bin:/bin:" + fs::path(compiler_path).parent_path().string();
  std::string temporary = "TMPDIR=" + folder;
  char* const environment[] = {path.data(), temporary.data(), nullptr};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) fs::remove(folder + "/module");
}

Built build_afresh(const Files& files, const std::vector<std::string>& command) {
  std::string folder = fs::absolute(store_folder()) / "build-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot make " + folder);
  for (const auto& [name, text] : files) {
    const fs::path relative = fs::path(name).lexically_normal();
    if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
      throw std::runtime_error("the stand-in compiler takes no file named " + name);
    }
    fs::create_directories((folder / relative).parent_path());
    save(folder / relative, text);
  }
  run(command, folder);
  Built built{load(folder + "/module").value_or(""), load(folder + "/log").value_or("")};
  fs::remove_all(folder);
  return built;
}

}  // namespace

std::string lowered_name(const std::string& name_expression) {
  std::string name = "host_" + name_expression;
  std::ranges::replace_if(name, [](char letter) { return !is_word(letter); }, '_');
  return name;
}

Built build(const Sources& sources) {
  const Files files = files_of(sources);
  const std::vector<std::string> command = command_for(sources);
  std::string key = compiler_version;
  for (const std::string& word : command) key += word + '\0';
  for (const auto& [name, text] : files) key.append(name + '\0').append(text + '\0');
  const std::string path = store_folder() + "/" + digest(key) + ".built";
  if (auto module = load(path)) return {std::move(*module), ""};

  Built built = build_afresh(files, command);
  if (!built.module.empty()) save(path, built.module);
  return built;
}

}  // namespace shapejit::host
