#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "probes/process/channel.hpp"
#include "rankscope/environment.hpp"
#include "rankscope/result.hpp"

namespace rankscope::probes {

struct Launchable {
  std::string program;
  Environment extra_env = {};
  bool inherits_descriptors = false;  ///< the MPI worker needs the launcher's PMI socket
};

/// A helper process that dies with its parent. It gets the number of its end of `channel()` as its
/// only argument; what it prints is kept for `output()`.
class Child {
 public:
  static Result<Child> spawn(const Launchable& launchable);

  Child(Child&& other) noexcept;
  Child& operator=(Child&& other) noexcept;
  /// Kills the process, and waits only briefly: one that is stuck in a driver may never end.
  ~Child();

  Channel& channel() { return channel_; }
  pid_t pid() const { return pid_; }
  void kill() const;

  /// How the process ended, in the words of `describe_ending`, if it does so in time.
  std::optional<std::string> wait(Deadline deadline);

  /// The last few kilobytes of its standard output and error.
  std::string output() const;

 private:
  Child(pid_t pid, Channel channel, Descriptor output);

  pid_t pid_;
  Channel channel_;
  Descriptor output_;
  std::optional<std::string> ending_;
};

/// What a helper says to a user who starts it.
constexpr const char* not_for_users = "this is a helper that rankscope starts by itself";

/// The child's end of the channel, from its command line.
Result<Channel> parent_channel(int argc, char** argv);

/// As `exec` takes them, with a null pointer last. They point into `words`.
std::vector<char*> pointers_to(std::vector<std::string>& words);

/// From a status as `wait` gives it: "exited with status 1", "was killed by SIGSEGV".
std::string describe_ending(int status);

/// "SIGSEGV".
std::string signal_name(int signal);

}  // namespace rankscope::probes
