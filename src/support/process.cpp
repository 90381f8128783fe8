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

Finished run_process(const std::vector<std::string>& words, const std::filesystem::path& input) {
  const TemporaryFolder folder;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, input.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (folder / "output").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (folder / "errors").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  std::vector<char*> arguments =
      map_each(words, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  arguments.push_back(nullptr);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0)
    fail("cannot start {}: {}; install it, or check the PATH", words[0],
         std::generic_category().message(failure));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail("cannot wait for {}: {}", words[0], last_system_error());
  }
  const auto read = [&](const char* name) {
    return std::filesystem::is_empty(folder / name) ? std::string()
                                                    : std::string(MappedFile(folder / name).bytes());
  };
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read("output"), read("errors")};
}

}  // namespace ferrule
