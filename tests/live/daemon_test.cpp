#include <fmt/format.h>

#include <csignal>
#include <filesystem>

#include "rankscope/text.hpp"
#include "tests/live/support.hpp"

namespace rankscope::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* curl = "curl -s --noproxy '*' ";

/// A daemon on a free port of loopback, once its first check is done.
class Daemon : public Background {
 public:
  Daemon(const Sandbox& sandbox, const std::string& setup = {}, const std::string& options = {},
         const std::string& wrapper = {})
      : Background(sandbox, "log", setup + "exec " + wrapper + "rankscope daemon --listen 127.0.0.1:0 " + options),
        url(trim(sandbox.run(until("grep -o 'http://.*' log")).out)),
        port(url.substr(url.rfind(':') + 1)),
        sandbox_(sandbox) {
    sandbox.run(until(curl + url + "/healthz -f"));
  }

  std::string get(const std::string& path, const std::string& options = {}) const {
    return sandbox_.run(fmt::format("{} {} {}", curl, options, shell_quote(url + path))).out;
  }
  std::string status(const std::string& path, const std::string& options = {}) const {
    return get(path, "-o /dev/null -w '%{http_code}' " + options);
  }
  bool comes_to_serve(const std::string& path, const std::string& text) const {
    return sandbox_.run(until(fmt::format("{}{}{} | grep -F {}", curl, url, path, shell_quote(text)))).status == 0;
  }
  std::string server() const { return std::string(trim(sandbox_.run("pgrep -f rankscope-server -P " + pid()).out)); }

  const std::string url;
  const std::string port;

 private:
  const Sandbox& sandbox_;
};

/// The mock node, where each check takes the variables in the file `changes` on top.
std::string on_changing_node(const Sandbox& sandbox) {
  return on_mock_node(sandbox) + fmt::format("export LD_PRELOAD={} CHANGED_VARIABLES={}\n",
                                             shell_quote(build_path("tests/daemon/libchanged_variables.so")),
                                             shell_quote(sandbox.path("changes")));
}

void change_node(const Sandbox& sandbox, const std::string& variables) {
  sandbox.write("next", variables);
  std::filesystem::rename(sandbox.path("next"), sandbox.path("changes"));
}

TEST(Daemon, ServesItsPagesAndNothingElse) {
  const Sandbox sandbox;
  const Daemon daemon(sandbox, on_mock_node(sandbox));
  EXPECT_EQ(daemon.get("/healthz"), "ok\nnode: pass\n");
  EXPECT_EQ(daemon.status("/readyz"), "200");
  EXPECT_THAT(daemon.get("/"), testing::AllOf(HasSubstr("</html>"), HasSubstr("only --level full moves data")));
  EXPECT_THAT(daemon.get("/metrics?x=1"), HasSubstr("rankscope_gpu_links_up{pci=\"0000:c1:00.0\"} 12\n"));
  sandbox.write("r.json", daemon.get("/report.json"));
  EXPECT_EQ(sandbox.run("rankscope report r.json").status, 0);
  EXPECT_EQ(daemon.status("/metrics", "--head"), "200");
  EXPECT_EQ(daemon.status("/../log", "--path-as-is"), "404");
  EXPECT_EQ(daemon.status("/metrics", "-d x"), "405");
  EXPECT_EQ(daemon.status("/", "-H 'X-Long: " + std::string(9000, 'x') + "'"), "431");
  EXPECT_EQ(daemon.status("/", "-H 'X-Long: " + std::string(7900, 'x') + "'"), "200");
  EXPECT_THAT(daemon.status("/", "-X 'NO SUCH'"), testing::MatchesRegex("40.|301"));  // by libmicrohttpd's release
}

TEST(Daemon, ItsReportKeepsTheBaselinesMachinesButNotItsJob) {
  const Sandbox sandbox;
  sandbox.run(on_mock_node(sandbox) + "rankscope node --json - | jq '.snapshot.run.app = \"secret\"' >good.json");
  const Daemon daemon(sandbox, on_mock_node(sandbox, {.faults = {"links=8"}}), "--baseline good.json");
  sandbox.write("r.json", daemon.get("/report.json"));
  const Ran ran = sandbox.run("rankscope report r.json");
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(ran.out, HasSubstr("the baseline has 12"));
  EXPECT_EQ(sandbox.jq("r.json", ".policy.baseline.run.app"), "");
}

/// The kernel's log is a file, in a mount namespace of the daemon's own.
TEST(Daemon, ItAndNodeReadTheKernelsLog) {
  const Sandbox sandbox;
  if (sandbox.run("unshare -m mount --bind /dev/null /dev/kmsg").status != 0) {
    GTEST_SKIP() << "needs root, for a mount namespace";
  }
  sandbox.write("kmsg", "4,0,5000000,-;NVRM: Xid (PCI:0000:03:00): 13, pid=7, name=secret, Graphics Exception\n");
  const std::string with_log = R"(unshare -m sh -c 'mount --bind kmsg /dev/kmsg && exec "$@"' - )";
  const std::string node = on_mock_node(sandbox) + with_log + "rankscope node";
  const Daemon daemon(sandbox, on_mock_node(sandbox), "--interval 0.05", with_log);
  EXPECT_EQ(daemon.status("/readyz"), "200");
  EXPECT_EQ(sandbox.run(node).status, 0);

  sandbox.run("echo '4,1,6000000,-;NVRM: Xid (PCI:0000:41:00): 79, GPU has fallen off the bus.' >>kmsg");
  EXPECT_TRUE(daemon.comes_to_serve("/readyz", "node: fail"));
  const Ran ran = sandbox.run(node);
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, HasSubstr("GPU 0000:41:00.0 has had a hardware error"));

  sandbox.run("echo '4,2,7000000,-;NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15' >>kmsg");
  EXPECT_TRUE(daemon.comes_to_serve("/readyz", "node: pass"));
  EXPECT_THAT(sandbox.read("log"), HasSubstr("cleared: error[gpu-logged-errors] on 0000:41:00.0"));
  EXPECT_THAT(daemon.get("/report.json"), Not(HasSubstr("secret")));
}

TEST(Daemon, AnOpenPageFollowsAFaultItsRecoveryAndTheDaemonsEnd) {
  if (!have_program("node") || !have_program("chromium") ||
      !std::filesystem::exists(source_path("tests/reports/browser/node_modules"))) {
    GTEST_SKIP() << "needs chromium, Node.js and `npm ci --prefix tests/reports/browser`";
  }
  const Sandbox sandbox;
  const Daemon daemon(sandbox, on_changing_node(sandbox), "--interval 0.2");
  const Ran ran = sandbox.run(
      fmt::format("node {} {} {}", shell_quote(source_path("tests/daemon/status_page.mjs")), daemon.url, daemon.pid()),
      500);
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(Daemon, RefusesBadOptionsAndABusyPort) {
  const Sandbox sandbox;
  const Daemon first(sandbox);
  const std::vector<std::pair<std::string, std::string>> cases{{"--listen 9746", "is not HOST:PORT"},
                                                               {"--listen :9746", "is not HOST:PORT"},
                                                               {"--listen 127.0.0.1:65536", "is not HOST:PORT"},
                                                               {"--interval 0", "--interval must be"},
                                                               {"--timeout nan", "--timeout"},
                                                               {"--user root", "--user"},
                                                               {"--ignore no-such-rule", "unknown rule"},
                                                               {"--listen 127.0.0.1:" + first.port, "already in use"}};
  for (const auto& [options, cause] : cases) {
    const Ran ran = sandbox.run("rankscope daemon " + options, 30);
    EXPECT_EQ(ran.status, 2) << options;
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
}

TEST(Daemon, OnlyAnUnprivilegedChildLinksTheHttpLibrary) {
  const Sandbox sandbox;
  const Daemon daemon(sandbox, on_mock_node(sandbox));
  EXPECT_EQ(sandbox.run("grep -cE 'microhttpd|gnutls|libcuda|libnvidia-ml' /proc/" + daemon.pid() + "/maps").out,
            "0\n");
  const std::string status = sandbox.run("cat /proc/" + daemon.server() + "/status").out;
  EXPECT_THAT(status, HasSubstr("CapPrm:\t0000000000000000\n"));
  EXPECT_THAT(status, HasSubstr("NoNewPrivs:\t1\n"));
  EXPECT_THAT(status, Not(HasSubstr("Uid:\t0\t")));
}

TEST(Daemon, AStuckDriverIsAFindingAndTheChecksGoOn) {
  const Sandbox sandbox;
  Daemon daemon(sandbox, on_mock_node(sandbox, {}, MockStart::hangs), "--timeout 1 --interval 0.01");
  EXPECT_EQ(sandbox.run(until(curl + daemon.url + "/metrics | grep '^rankscope_checks_total [2-9]'")).status, 0);
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr(R"(rankscope_node_findings{rule="driver-broken",severity="error"})"));
  EXPECT_EQ(daemon.get("/healthz"), "ok\nnode: fail\n");
  EXPECT_EQ(daemon.status("/readyz"), "503");
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
}

TEST(Daemon, AHangOutsideTheDriversMakesTheVerdictIncomplete) {
  const Sandbox sandbox;
  const Daemon daemon(sandbox, "mkfifo silent; export HWLOC_XMLFILE=silent\n", "--timeout 0.1");
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr(R"(rankscope_node_verdict{verdict="incomplete"} 1)"));
}

TEST(Daemon, SigtermEndsItAndItsChildrenEvenInTheMiddleOfAStuckCheck) {
  const Sandbox sandbox;
  Background daemon(
      sandbox, "log",
      on_mock_node(sandbox, {}, MockStart::hangs) + "exec rankscope daemon --listen 127.0.0.1:0 --timeout 9000");
  const std::string probing = until("pgrep -x gpu-probe -g " + daemon.pid() + " >/dev/null");
  EXPECT_EQ(sandbox.run(probing + curl + "$(grep -o 'http://.*' log)/healthz").out,
            "the first check has not finished\n");
  EXPECT_EQ(daemon.stop(SIGTERM), 0);
  EXPECT_EQ(sandbox.run(until("! pgrep -r DRS -g " + daemon.pid())).status, 0);
}

TEST(Daemon, EveryPageIsIncompleteOnceTheChecksHaveStopped) {
  const Sandbox sandbox;
  const Daemon daemon(sandbox, "", "--interval 0.01 --timeout 0.5");
  sandbox.run("kill -STOP " + daemon.pid() + "; " + until("ps -o state= " + daemon.pid() + " | grep T"));
  EXPECT_TRUE(daemon.comes_to_serve("/healthz", "overdue"));
  EXPECT_EQ(daemon.status("/healthz"), "503");
  EXPECT_EQ(daemon.status("/readyz"), "503");
  EXPECT_THAT(daemon.get("/metrics", "-f"), HasSubstr(R"(rankscope_node_verdict{verdict="incomplete"} 1)"));
  EXPECT_THAT(daemon.get("/"), HasSubstr("is no longer being checked"));
  sandbox.write("r.json", daemon.get("/report.json"));
  EXPECT_EQ(sandbox.jq("r.json", "[.verdict, .check.overdue]"), R"(["incomplete",true])");
  EXPECT_EQ(sandbox.run("rankscope report r.json").status, 3);
}

TEST(Daemon, EndsWithAFailureIfItsServerDies) {
  const Sandbox sandbox;
  Daemon daemon(sandbox);
  sandbox.run("kill -KILL " + daemon.server());
  EXPECT_EQ(daemon.stop(0), 3);
}

TEST(Daemon, AnswersBesideAThousandIdleSlowAndOversizedRequests) {
  const Sandbox sandbox;
  const Daemon daemon(sandbox);
  const std::string nuisance = fmt::format("{} {} 150", shell_quote(build_path("tests/live/nuisance")), daemon.port);
  const Background clients(sandbox, "clients", nuisance + " & " + nuisance);
  sandbox.run(until_lines("clients", 2));
  EXPECT_EQ(sandbox.read("clients"), "connected\nconnected\n");
  // A server that had to wait for them to give up would take ten seconds.
  EXPECT_EQ(daemon.status("/metrics", "--max-time 8"), "200");
}

TEST(Daemon, PrometheusAlertsOnALostGpuAndThenOnItsReturn) {
  if (!have_program("prometheus") || !have_program("promtool")) {
    GTEST_SKIP() << "needs prometheus and promtool";
  }
  const Sandbox sandbox;
  const Daemon daemon(sandbox, on_changing_node(sandbox), "--interval 0.2");
  sandbox.write("prometheus.yml", fmt::format(R"(global: {{scrape_interval: 500ms, evaluation_interval: 200ms}}
rule_files: ['{}']
scrape_configs: [{{job_name: rankscope, static_configs: [{{targets: ['127.0.0.1:{}']}}]}}]
)",
                                              source_path("slurm/alerts.yml"), daemon.port));
  const Background prometheus(
      sandbox, "prometheus.log",
      "exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:0");
  const Ran checked =
      sandbox.run(curl + daemon.url + "/metrics | promtool check metrics && promtool check config prometheus.yml");
  EXPECT_EQ(checked.status, 0) << checked;
  const auto await = [&](const std::string& query, const std::string& test) {
    const std::string ask =
        fmt::format("{}$address/api/v1/{} | tee answer.json | jq -e {}", curl, query, shell_quote(test));
    return sandbox
               .run(until(R"(address=$(grep 'Listening on' prometheus.log | grep -oE '127.0.0.1:[0-9]+'))") +
                    until(ask))
               .status == 0;
  };
  const auto await_alerts = [&](const std::string& alerts) {
    return await(
        "alerts",
        R"([.data.alerts[] | select(.state == "firing") | .labels | [.alertname, .pci // .rule]] | )" + alerts);
  };
  ASSERT_TRUE(await("query?query=rankscope_gpu_lost", ".data.result | length == 4")) << sandbox.read("prometheus.log");
  change_node(sandbox, "MOCK_NVML=0000:41:00.0:hidden=1\n");
  EXPECT_TRUE(await_alerts(R"(map(select(.[0] == "RankscopeGpuLost")) == [["RankscopeGpuLost", "0000:41:00.0"]] and )"
                           R"(any(.[0] == "RankscopeNodeError"))"))
      << sandbox.read("answer.json");
  change_node(sandbox, "");
  EXPECT_TRUE(await_alerts(R"(map(.[0]) | unique == ["RankscopeFaultCameAndWent"])")) << sandbox.read("answer.json");
}

TEST(Daemon, TheSlowerAlertsFireOnRecordedSeries) {
  if (!have_program("promtool")) {
    GTEST_SKIP() << "needs promtool";
  }
  const Ran ran = Sandbox().run("promtool test rules " + shell_quote(source_path("tests/live/alerts_test.yml")));
  EXPECT_EQ(ran.status, 0) << ran;
}

/// The lab has a network of its own, so the default address is free there.
class DaemonOnNode : public WithSlurm {
 protected:
  /// Every page of a daemon's first check.
  std::string pages(const SlurmLab& lab, const std::string& setup, const std::string& wrapper = {},
                    const std::string& options = {}) const {
    const std::string url = "http://127.0.0.1:9746/";
    const Ran ran =
        lab.run(sandbox,
                setup + wrapper + " rankscope daemon " + options + " &\n" + until(curl + url + "healthz -f") + curl +
                    url + "report.json -o r.json; ss -Hltn 'sport = 9746' >sockets; " + curl + url +
                    "{,metrics,report.json}; kill $!; wait $!",
                "n1");
    EXPECT_EQ(ran.status, 0) << ran.err;
    return ran.out;
  }
};

TEST_F(DaemonOnNode, NamesABadlyBoundJobWithOnlyTheUnitsCapabilities) {
  const SlurmLab lab(four_gpu_shape());
  lab.run(sandbox, copy_programs_to_lab() + fmt::format("{} srun {} ./workload >pids &\n", as_nobody, badly_bound) +
                       until_lines("pids", 4));
  const std::string capabilities = "$(grep -o 'CAP_[A-Z_]*' " + shell_quote(source_path("slurm/rankscope.service")) +
                                   " | sed 's/CAP_/,+/' | tr -d '\\n' | tr A-Z a-z)";
  const std::string served =
      pages(lab, on_mock_node(sandbox), "setpriv --no-new-privs --bounding-set=-all" + capabilities);
  EXPECT_THAT(served, HasSubstr(R"(rankscope_job_findings{job_id="1",rule="gpu-remote",severity="warning"} 1)"));
  EXPECT_THAT(served, HasSubstr(R"(rankscope_node_verdict{verdict="pass"} 1)"));
  EXPECT_THAT(sandbox.jq("r.json", R"(.findings[] | select(.rule == "gpu-remote") | .message)"), StartsWith("job 1: "));
  EXPECT_THAT(sandbox.read("sockets"), HasSubstr(" 127.0.0.1:9746 "));
  EXPECT_EQ(lab.run(sandbox, "rankscope report r.json").status, 0);
}

TEST_F(DaemonOnNode, ShowsNoCommandLinePathOrVariableAndLoadsNoLibraryOfAJob) {
  const SlurmLab lab(four_gpu_shape());
  const std::string folder = fmt::format("{}/private_folder", lab_tmp);
  lab.run(
      sandbox,
      copy_programs_to_lab() +
          fmt::format("(cd {0}; mkdir -p private_folder/stubs; cp workload private_folder/private_program\n"
                      "for name in libprivate.so libnvidia-ml.so.1 libcuda.so.1; do cp libtelltale.so "
                      "private_folder/stubs/$name; done)\n"
                      "{1} srun {2} -J private_name env UCX_TLS=private_value PRIVATE_NAME=1 LD_LIBRARY_PATH={3}/stubs "
                      "LD_PRELOAD=libprivate.so {3}/private_program load=libcuda.so.1 private_argument >pids &\n",
                      lab_tmp, as_nobody, badly_bound, folder) +
          until_lines("pids", 4));
  const std::string loads = lab.run(sandbox, fmt::format("cat {}/loads", lab_tmp)).out;
  const std::string served = pages(lab, on_mock_node(sandbox));
  EXPECT_THAT(served, HasSubstr("rankscope_job_ranks{job_id=\"1\"} 4\n"));
  for (const std::string& secret : {std::string("private_"), std::string("PRIVATE_"), std::string("libprivate"),
                                    build_path("tests"), sandbox.path()}) {
    EXPECT_EQ(served.find(secret), std::string::npos) << secret;
  }
  // The job's owner is shown these very things.
  EXPECT_THAT(lab.run(sandbox, "rankscope watch --job 1 --json -", "n1").out,
              testing::AllOf(HasSubstr("private_program"), HasSubstr("private_value"), HasSubstr("libprivate")));
  EXPECT_NE(loads, "");
  EXPECT_EQ(lab.run(sandbox, fmt::format("cat {}/loads", lab_tmp)).out, loads);
}

TEST_F(DaemonOnNode, ListsEveryStepOfAnArrayTaskAndItsOwnerOnlyOnRequest) {
  const SlurmLab lab(cpu_shape());
  const std::string step = fmt::format("srun --overlap -n2 -c1 {} >>pids", workload());
  sandbox.write("job.sh", fmt::format("#!/bin/sh\n{0} &\n{0} &\nwait\n", step));
  lab.run(sandbox, "sbatch -w n1 -n2 --array=7 job.sh\n" + until_lines("pids", 4));
  EXPECT_THAT(pages(lab, ""), HasSubstr("rankscope_job_ranks{job_id=\"1_7\"} 4\n"));
  EXPECT_EQ(sandbox.jq("r.json", ".jobs | map([.id, .owner, (.steps[] | [.id, .state, .ranks])])"),
            R"([["1_7",null,["batch","launching",0],["0","read",2],["1","read",2]]])");
  EXPECT_THAT(pages(lab, "", "", "--show-owners"), HasSubstr(R"(rankscope_job_info{job_id="1_7",user="root"} 1)"));

  lab.run(sandbox, copy_programs_to_lab());
  const std::string served = pages(lab, "", fmt::format("{} PATH={}/bin", as_nobody, lab_tmp));
  EXPECT_THAT(served, HasSubstr("not read: it is another user"));
  EXPECT_THAT(served, HasSubstr("rankscope_job_read{job_id=\"1\"} 0\n"));
  EXPECT_THAT(served, Not(HasSubstr("rankscope_job_ranks")));
}

TEST_F(DaemonOnNode, ForgetsAJobThatHasEnded) {
  const SlurmLab lab(cpu_shape());
  const std::string metrics = fmt::format("{} 127.0.0.1:9746/metrics | tee metrics | grep -q ", curl);
  const Ran ran = lab.run(sandbox,
                          fmt::format("rankscope daemon --interval 0.05 & srun -w n1 -n1 {} &\n", workload()) +
                              until(metrics + "'^rankscope_job_ranks.* 1'") + "scancel 1\n" +
                              until(metrics + "'^rankscope_jobs 0'"),
                          "n1");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(sandbox.read("metrics"), Not(HasSubstr("job_id")));
}

}  // namespace
}  // namespace rankscope::test
