#include "cli/progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <utility>

#include "support/names.hpp"

namespace ferrule::cli {

void print_line(const std::string& line) {
  std::fputs(("ferrule: " + printable(line) + "\n").c_str(), stderr);
}

Progress::Progress() {
  if (::isatty(STDERR_FILENO) != 0) thread_ = std::thread([this] { show_until_finished(); });
}

Progress::~Progress() {
  {
    const std::scoped_lock lock(mutex_);
    finished_ = true;
    erase();
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Progress::begin(std::string_view stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
}

void Progress::print_note(const std::string& note) {
  const std::scoped_lock lock(mutex_);
  erase();
  print_line("note: " + note);
}

void Progress::show_until_finished() {
  std::unique_lock lock(mutex_);
  for (int seconds = 1; !wake_.wait_for(lock, std::chrono::seconds(1), [&] { return finished_; });
       ++seconds) {
    erase();
    std::fputs(fmt::format("ferrule: {} ({} s)", stage_, seconds).c_str(), stderr);
    shown_ = true;
  }
}

void Progress::erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace ferrule::cli
