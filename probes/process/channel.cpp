#include "probes/process/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>

namespace rankscope::probes {
namespace {

using Length = std::uint64_t;

bool send_all(int socket, std::string_view bytes, Deadline deadline) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
      continue;
    }
    pollfd writable{socket, POLLOUT, 0};
    if ((errno != EAGAIN && errno != EINTR) || ::poll(&writable, 1, milliseconds_until(deadline)) == 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    ends = {-1, -1};
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool Channel::send(std::string_view message, Deadline deadline) const {
  const Length length = message.size();
  return send_all(socket_.get(), {reinterpret_cast<const char*>(&length), sizeof length}, deadline) &&
         send_all(socket_.get(), message, deadline);
}

Channel::Received Channel::receive(Deadline deadline, int wake_fd) {
  for (;;) {
    if (Length length = 0; pending_.size() >= sizeof length) {
      std::memcpy(&length, pending_.data(), sizeof length);
      if (pending_.size() - sizeof length >= length) {
        Received received{Event::message, pending_.substr(sizeof length, length)};
        pending_.erase(0, sizeof length + length);
        return received;
      }
    }
    std::array<pollfd, 2> sources{{{socket_.get(), POLLIN, 0}, {wake_fd, POLLIN, 0}}};
    if (::poll(sources.data(), sources.size(), milliseconds_until(deadline)) == 0) {
      return {Event::timed_out, {}};
    }
    if (sources[0].revents != 0) {
      std::array<char, 1 << 16> buffer;
      const ssize_t count = ::read(socket_.get(), buffer.data(), buffer.size());
      if (count <= 0) {
        return {Event::closed, {}};
      }
      pending_.append(buffer.data(), count);
    } else if (sources[1].revents != 0) {
      return {Event::interrupted, {}};
    }
  }
}

}  // namespace rankscope::probes
