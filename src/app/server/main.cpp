#include "app/server/server.hpp"
#include "probes/process/probe.hpp"

namespace rankscope::app {
namespace {

Result<int> start(const Listen& request, Server& server) {
  return server.listen(request.host, request.port).and_then([&](int port) {
    return probes::give_up_root(request.user).map([&] { return port; });
  });
}

void serve(probes::Channel& daemon, const Listen& request) {
  Responder responder;
  Server server(responder);
  const Result<int> port = start(request, server);
  daemon.send(wire::encode(to_fact(port)));
  if (!port) {
    return;
  }
  for (;;) {
    const probes::Channel::Received received = daemon.receive(probes::Clock::now());
    if (received.event == probes::Channel::Event::closed) {
      return;
    }
    if (received.event != probes::Channel::Event::message) {
      server.serve_until_readable(daemon.descriptor());
    } else if (std::optional<Publication> publication = wire::decode<Publication>(received.message)) {
      responder.publish(*publication);
    }
  }
}

}  // namespace
}  // namespace rankscope::app

int main(int argc, char** argv) {
  return rankscope::probes::serve_channel<rankscope::app::Listen>(argc, argv, rankscope::app::serve);
}
