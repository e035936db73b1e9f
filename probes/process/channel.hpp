#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "probes/process/deadline.hpp"
#include "probes/process/descriptor.hpp"

namespace rankscope::probes {

/// The two ends of a new socket, closed on `exec`. Both are empty where it fails, and `errno` says why.
std::pair<Descriptor, Descriptor> socket_pair();

/// Whole messages over a private socket between a process and its child.
class Channel {
 public:
  enum class Event { message, closed, timed_out, interrupted };
  struct Received {
    Event event = Event::closed;
    std::string message;
  };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  /// False if the other end has gone or does not read in time. Allocates nothing, so a signal handler may call it.
  bool send(std::string_view message, Deadline deadline = never) const;

  /// Waits for the next message; `interrupted` once `wake_fd` can be read. A part that has arrived is kept.
  Received receive(Deadline deadline = never, int wake_fd = -1);

  /// For `poll`. Take every message that has arrived before waiting on it.
  int descriptor() const { return socket_.get(); }

 private:
  Descriptor socket_;
  std::string pending_;
};

}  // namespace rankscope::probes
