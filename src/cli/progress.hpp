#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace ferrule::cli {

/// On standard error, after the command's name. It never throws for a closed stream.
void print_line(const std::string& line);

/// Once work has taken a second, shows its stage and time on one line of the terminal, and erases that line
/// at the end. It shows nothing unless standard error is a terminal.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void begin(std::string_view stage);
  void print_note(const std::string& note);

 private:
  void show_until_finished();
  void erase();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::string stage_;
  bool shown_ = false;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace ferrule::cli
