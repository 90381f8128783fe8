#ifndef FERRULE_ERROR_HPP
#define FERRULE_ERROR_HPP

#include <stdexcept>

namespace ferrule {

/// Bad or unsupported input. The message names the file, the place, the cause and the way out.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in Ferrule, whatever the input was.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

}  // namespace ferrule

#endif  // FERRULE_ERROR_HPP
