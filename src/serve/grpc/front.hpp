// The life of each gRPC call: its token, its time, its turn in the queue, and its answer. One thread serves
// all of them, and never runs a model.
#pragma once

#include <set>
#include <thread>

#include "serve/grpc/methods.hpp"
#include "serve/grpc/transport.hpp"
#include "serve/keeper.hpp"

namespace ferrule::serve::grpc {

class Front {
 public:
  /// Has a worker do it.
  using Post = std::function<void(std::function<void()>)>;

  /// Listens on `host`, a numeric address, and serves until the service drains.
  Front(Service& service, Keeper& keeper, Post post, std::string host, Log log);
  /// Waits for the calls that are under way.
  ~Front();

 private:
  using Clock = std::chrono::steady_clock;
  struct Call;

  void open();
  int listen(const std::string& address, std::string_view way_out);
  void run();
  void serve_until_closed();
  bool is_closing() const;
  void accept(std::shared_ptr<Stream> stream);
  void dispatch(const std::shared_ptr<Call>& call, Incoming incoming);
  void infer(const std::shared_ptr<Call>& call, std::function<Reply(const volatile int32_t*)> work);
  void check_time(Call& call, Clock::time_point now);
  void update_watch(Call& call);

  Service& service_;
  Keeper& keeper_;
  Post post_;
  const std::string host_;
  Log log_;
  std::optional<int> port_;
  const Clock::duration timeout_;
  std::unique_ptr<Transport> transport_;
  std::set<std::shared_ptr<Call>> calls_;
  Clock::time_point last_arrival_;
  std::thread thread_;
};

}  // namespace ferrule::serve::grpc
