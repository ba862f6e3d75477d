#include "support/process.hpp"

#include "support/paths.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <ostream>
#include <system_error>
#include <utility>

namespace shapejit::test {
namespace {

std::vector<std::string> environment_with(const Variables& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void apply_changes(const Variables& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result) {
  return stream << "exit code " << result.exit_code << "\nstdout:\n"
                << result.out << "\nstderr:\n"
                << result.err;
}

Process::Process(const std::vector<std::string>& arguments, const ProcessOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto redirect = [&](int descriptor, const std::string& path, int flags) {
    posix_spawn_file_actions_addopen(&actions, descriptor, path.c_str(), flags, 0);
  };
  redirect(STDIN_FILENO, streams_.write("in", options.input), O_RDONLY);
  redirect(STDOUT_FILENO, streams_.write("out", ""), O_WRONLY | O_APPEND);
  redirect(STDERR_FILENO, streams_.write("err", ""), O_WRONLY | O_APPEND);
  if (!options.folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, options.folder.c_str());
  }
  const int error =
      posix_spawnp(&id_, arguments.at(0).c_str(), &actions, nullptr, pointers_to(arguments).data(),
                   pointers_to(environment_with(options.variables)).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
}

Process::~Process() {
  if (id_ == 0) return;
  kill();
  waitpid(id_, nullptr, 0);
}

void Process::kill(int signal) const {
  if (id_ != 0) ::kill(id_, signal);
}

ProcessResult Process::wait() {
  if (id_ == 0) throw std::logic_error("the child was already waited for");
  int status = 0;
  while (waitpid(id_, &status, 0) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "waitpid");
  }
  id_ = 0;
  return {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = read_file(streams_ / "out"),
          .err = read_file(streams_ / "err")};
}

ProcessResult run_process(const std::vector<std::string>& arguments,
                          const ProcessOptions& options) {
  return Process(arguments, options).wait();
}

ProcessResult run_command(std::vector<std::string> arguments, const ProcessOptions& options) {
  arguments.insert(arguments.begin(), command_path());
  return run_process(arguments, options);
}

ScopedVariables::ScopedVariables(const Variables& changes) {
  for (const auto& change : changes) {
    const char* const value = std::getenv(change.first.c_str());
    before_[change.first] = value != nullptr ? std::optional<std::string>(value) : std::nullopt;
  }
  apply_changes(changes);
}

ScopedVariables::~ScopedVariables() { apply_changes(before_); }

}  // namespace shapejit::test
