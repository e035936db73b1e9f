// NCCL and RCCL for mock GPUs. Its ranks find each other through a folder in the working directory, and send over TCP.
//
//   MOCK_NCCL_FAULT   fails-init, crashes-send or corrupts-sum
//   MOCK_NCCL_RANK    the rank that has that fault
//   MOCK_NCCL_NET     what its log says of a connection between hosts, in place of "Socket/0"
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/mocks/mock_gpu.hpp"

namespace {

struct Id {
  std::array<char, 128> folder;
};

std::string variable(const char* name, const char* otherwise = "") {
  return std::getenv(name) == nullptr ? otherwise : std::getenv(name);
}

void log(const std::string& line) {
  std::ofstream(variable("NCCL_DEBUG_FILE"), std::ios::app) << "NCCL " << line << '\n';
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

struct Comm {
  std::string folder;
  int rank = 0;
  int size = 0;
  int listener = ::socket(AF_INET, SOCK_STREAM, 0);
  std::map<int, int> sockets;

  bool has_fault(const char* name) const {
    return variable("MOCK_NCCL_FAULT") == name && variable("MOCK_NCCL_RANK", "0") == std::to_string(rank);
  }

  std::array<std::string, 2> host_and_port(int peer) const {
    std::array<std::string, 2> words;
    while (!(std::ifstream(folder + '/' + std::to_string(peer)) >> words[0] >> words[1])) {
      ::usleep(1000);
    }
    return words;
  }

  /// The higher rank connects.
  int socket_to(int peer) {
    const bool is_new = !sockets.contains(peer);
    const auto [host, port] = is_new ? host_and_port(peer) : std::array<std::string, 2>();
    if (is_new && peer < rank) {
      const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
      addrinfo* found = nullptr;
      if (::getaddrinfo(host == host_name() ? "127.0.0.1" : host.c_str(), port.c_str(), &wanted, &found) != 0) {
        std::abort();
      }
      sockets[peer] = ::socket(AF_INET, SOCK_STREAM, 0);
      if (::connect(sockets[peer], found->ai_addr, found->ai_addrlen) == 0) {
        ::send(sockets[peer], &rank, sizeof rank, 0);
      }
      ::freeaddrinfo(found);
    }
    for (int caller = 0; !sockets.contains(peer);) {
      const int socket = ::accept(listener, nullptr, nullptr);
      ::recv(socket, &caller, sizeof caller, MSG_WAITALL);
      sockets[caller] = socket;
    }
    const int on = 1;
    ::setsockopt(sockets[peer], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (is_new) {
      log("INFO Channel 00/0 : " + std::to_string(rank) + "[0] -> " + std::to_string(peer) + "[1] " +
          (host == host_name() ? "via P2P/CUMEM" : "[send] via NET/" + variable("MOCK_NCCL_NET", "Socket/0")));
    }
    return sockets[peer];
  }
};

void transmit(int socket, const void* data, std::size_t bytes) {
  for (const char* next = static_cast<const char*>(data); bytes > 0;) {
    const std::size_t sent = std::max<ssize_t>(::send(socket, next, bytes, MSG_NOSIGNAL), 0);
    next += sent;
    bytes -= sent;
  }
}

std::vector<std::function<void()>> group;

}  // namespace

extern "C" {

extern const char mock_nccl_version[] = "NCCL version 2.27.7, RCCL version 2.27.7";

const char* ncclGetErrorString(int /*status*/) { return "invalid usage"; }

int ncclGetUniqueId(Id* id) {
  std::string("nccl-XXXXXX").copy(id->folder.data(), id->folder.size());
  return ::mkdtemp(id->folder.data()) == nullptr ? 2 : 0;
}

int ncclCommInitRank(Comm** made, int size, Id id, int rank) {
  static std::map<std::string, Comm> comms;
  Comm& comm = comms[id.folder.data()];
  comm.folder = id.folder.data();
  comm.rank = rank;
  comm.size = size;
  *made = &comm;
  if (comm.has_fault("fails-init")) {
    log("WARN Bootstrap : no socket interface found");
    return 5;
  }
  sockaddr_in address{};
  socklen_t length = sizeof address;
  ::listen(comm.listener, SOMAXCONN);
  ::getsockname(comm.listener, reinterpret_cast<sockaddr*>(&address), &length);
  std::ofstream(comm.folder + '/' + std::to_string(rank)) << host_name() << ' ' << ntohs(address.sin_port) << '\n';
  for (int peer = 0; peer < size; ++peer) {
    comm.host_and_port(peer);
  }
  return 0;
}

int ncclCommDestroy(Comm* /*comm*/) { return 0; }

int ncclGroupStart() { return 0; }

int ncclGroupEnd() {
  const std::vector<std::jthread> at_once(group.begin(), group.end());
  group.clear();
  return 0;
}

int ncclSend(const void* data, std::size_t bytes, int /*type*/, int peer, Comm* comm, void* /*stream*/) {
  if (comm->has_fault("crashes-send")) {
    std::raise(SIGSEGV);
  }
  group.emplace_back(
      [socket = comm->socket_to(peer), from = mock_gpu_shadow(data), bytes] { transmit(socket, from, bytes); });
  return 0;
}

int ncclRecv(void* data, std::size_t bytes, int /*type*/, int peer, Comm* comm, void* /*stream*/) {
  group.emplace_back(
      [socket = comm->socket_to(peer), to = mock_gpu_shadow(data), bytes] { ::recv(socket, to, bytes, MSG_WAITALL); });
  return 0;
}

/// The sum passes along the ranks, and the result back.
int ncclAllReduce(const void* in, void* out, std::size_t count, int /*type*/, int /*operation*/, Comm* comm,
                  void* /*stream*/) {
  const auto* const own = static_cast<const float*>(mock_gpu_shadow(in));
  auto* const sum = static_cast<float*>(mock_gpu_shadow(out));
  const std::size_t bytes = count * sizeof(float);
  const bool is_first = comm->rank == 0;
  if (!is_first) {
    ::recv(comm->socket_to(comm->rank - 1), sum, bytes, MSG_WAITALL);
  }
  for (std::size_t index = 0; index < count; ++index) {
    sum[index] = own[index] + (is_first ? 0 : sum[index]);
  }
  if (comm->rank + 1 < comm->size) {
    transmit(comm->socket_to(comm->rank + 1), sum, bytes);
    ::recv(comm->socket_to(comm->rank + 1), sum, bytes, MSG_WAITALL);
  }
  if (!is_first) {
    transmit(comm->socket_to(comm->rank - 1), sum, bytes);
  }
  sum[count / 2] += comm->has_fault("corrupts-sum") ? 1 : 0;
  return 0;
}
}
