#pragma once

#include <functional>
#include <vector>

namespace ferrule::backend {

/// Starts `work` for each of `tasks` in their order, on the cores that this thread may use, and waits for
/// all. If no thread can start, this one does the work. It rethrows the exception of the first task that has
/// one.
void run_on_cores(const std::vector<int>& tasks, const std::function<void(int task)>& work);

}  // namespace ferrule::backend
