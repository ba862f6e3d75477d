#include "cache/folder_access.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

namespace shapejit::cache {
namespace {

constexpr unsigned writable_by_others = S_IWGRP | S_IWOTH;

std::string danger_in(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  if (status.st_uid != ::geteuid() && status.st_uid != 0) return path + " belongs to another user";
  if ((status.st_mode & writable_by_others) != 0) return "other users can write to " + path;
  return {};
}

}  // namespace

FolderAccess::FolderAccess(const std::string& folder, const std::string& root, bool chosen) {
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0) return;
  const bool scratch = (status.st_mode & S_ISVTX) != 0 && (status.st_mode & S_IWOTH) != 0;
  if (!chosen) danger_ = danger_in(folder);
  if (!chosen || scratch) {
    if (danger_.empty()) danger_ = danger_in(root);
  } else if ((status.st_mode & writable_by_others) != 0) {
    sharing_ = Sharing{.mode = (status.st_mode & ACCESSPERMS) | S_IRWXU, .group = status.st_gid};
  }
}

unsigned FolderAccess::file_mode() const {
  return sharing_ ? sharing_->mode & DEFFILEMODE : S_IRUSR | S_IWUSR;
}

void FolderAccess::make_folder(const std::string& path) const {
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    fail_on_file("create the folder", path);
  }
  if (!sharing_) return;
  // Only the owner succeeds. Doing it each time mends a folder whose maker was killed just here.
  const Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  std::ignore = ::fchown(folder.get(), static_cast<uid_t>(-1), sharing_->group);
  ::fchmod(folder.get(), sharing_->mode | S_ISGID);
}

Descriptor FolderAccess::open_file(const std::string& path) const {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, file_mode()));
  if (!file) fail_on_file("write", path);
  if (sharing_) ::fchmod(file.get(), file_mode());
  return file;
}

}  // namespace shapejit::cache
