#include "probes/process/wait.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace rankscope::probes {
namespace {

constexpr double launcher_seconds = 1;

bool is_drained(int pipe) {
  int unread_bytes = 0;
  return ::ioctl(pipe, FIONREAD, &unread_bytes) != 0 || unread_bytes == 0;
}

}  // namespace

bool pause_until(Deadline deadline, int wake_fd) {
  pollfd wake{wake_fd, POLLIN, 0};
  while (::poll(&wake, 1, milliseconds_until(deadline)) <= 0) {
    if (Clock::now() >= deadline) {
      return true;
    }
  }
  return false;
}

bool poll_until(const std::function<bool()>& has_happened, double first_pause_seconds, Deadline deadline, int wake_fd,
                double longest_pause_seconds) {
  for (double pause = first_pause_seconds;; pause = std::min(pause * 2, longest_pause_seconds)) {
    const Deadline next = after(pause);
    if (!pause_until(std::min(next, deadline), wake_fd) || next > deadline) {
      return false;
    }
    if (has_happened()) {
      return true;
    }
  }
}

void await_output_read() {
  poll_until([] { return is_drained(STDOUT_FILENO) && is_drained(STDERR_FILENO); }, 0.001, after(launcher_seconds));
}

void await_kill() { pause_until(after(launcher_seconds)); }

}  // namespace rankscope::probes
