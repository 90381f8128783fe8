#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/mapped_file.hpp"
#include "support/utility.hpp"

namespace ferrule {

Process::Process(const std::vector<std::string>& words, const std::filesystem::path& input, bool is_apart) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (folder_ / "output").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (folder_ / "errors").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  if (is_apart) posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::vector<char*> arguments =
      map_each(words, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  arguments.push_back(nullptr);
  const int failure = posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0)
    fail("cannot start {}: {}; install it, or check the PATH", words[0],
         std::generic_category().message(failure));
}

Process::~Process() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<Finished> Process::result(bool waits) {
  int status = 0;
  pid_t ended = 0;
  do {
    ended = ::waitpid(id_, &status, waits ? 0 : WNOHANG);
  } while (ended < 0 && errno == EINTR);
  if (ended == 0) return std::nullopt;
  id_ = 0;
  if (ended < 0) fail("cannot wait for a child process: {}", last_system_error());
  const auto read = [&](const char* name) {
    return std::filesystem::is_empty(folder_ / name) ? std::string()
                                                     : std::string(MappedFile(folder_ / name).bytes());
  };
  return Finished{WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read("output"),
                  read("errors")};
}

Finished run_process(const std::vector<std::string>& words, const std::filesystem::path& input) {
  return *Process(words, input, false).result(true);
}

}  // namespace ferrule
