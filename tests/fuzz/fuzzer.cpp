// What libFuzzer calls. FERRULE_FUZZ_TARGET names the target; without it, the names are printed.
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "ferrule/error.hpp"
#include "fuzz/mutations.hpp"
#include "fuzz/targets.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace {

using namespace ferrule::fuzz;

const Target* chosen = nullptr;

/// In time on the CPU, which a busy machine does not stretch.
void abort_after(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void mutate_bytes(std::string& bytes) {
  constexpr size_t kRoom = 16;
  const size_t size = bytes.size();
  bytes.resize(size + kRoom);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const char* name = std::getenv("FERRULE_FUZZ_TARGET");
  for (const Target& target : targets()) {
    if (name != nullptr && target.name == name) chosen = &target;
  }
  if (chosen == nullptr) {
    for (const Target& target : targets()) std::puts(std::string(target.name).c_str());
    std::exit(name == nullptr ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  std::signal(SIGPROF, [](int) { std::abort(); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr int kMostSeconds = 5;
  abort_after(kMostSeconds);
  try {
    chosen->read({reinterpret_cast<const char*>(data), size});
  } catch (const ferrule::Error& error) {
    if (*error.what() == 0) std::abort();
  }
  abort_after(0);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  if (chosen->syntax == Syntax::Bytes || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string result = chosen->syntax == Syntax::Text ? mutate_text(input, random)
                                                            : mutate_protobuf(input, random, mutate_bytes);
  if (result.empty() || result.size() > most) return LLVMFuzzerMutate(data, size, most);
  return result.copy(reinterpret_cast<char*>(data), most);
}
