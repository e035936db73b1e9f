#include "app/judging.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "app/explain.hpp"
#include "app/log.hpp"
#include "app/output.hpp"
#include "app/site_file.hpp"
#include "probes/process/self.hpp"
#include "rankscope/text.hpp"
#include "reports/redact.hpp"
#include "reports/render.hpp"
#include "rules/catalog.hpp"
#include "rules/judge.hpp"

namespace rankscope::app {
namespace {

struct Output {
  std::string_view flag;
  std::string path;
};

std::vector<Output> outputs_of(const JudgingOptions& options) {
  std::vector<Output> outputs;
  for (const auto& [flag, path] :
       {std::pair{"--html", options.html}, {"--json", options.json}, {"--junit", options.junit}}) {
    if (path) {
      outputs.push_back({flag, *path == "/dev/stdout" ? "-" : *path});
    }
  }
  return outputs;
}

std::string render(const Output& output, const Report& report) {
  if (output.flag == "--junit") {
    return reports::render_junit(report);
  }
  return output.flag == "--json" ? reports::render_json(report) : reports::render_html(report);
}

Result<> check_outputs(const JudgingOptions& options, const std::optional<std::string>& saved_run) {
  std::vector<std::optional<std::string>> inputs{saved_run, options.accept, options.baseline, options.site};
  inputs.insert(inputs.end(), options.inputs.begin(), options.inputs.end());
  const std::vector<Output> outputs = outputs_of(options);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (same_place(earlier->path, output->path)) {
        return failure(fmt::format("{} and {} both name {}", earlier->flag, output->flag,
                                   output->path == "-" ? "standard output" : output->path));
      }
    }
    if (const Result<> allowed = check_output(output->flag, output->path, inputs); !allowed) {
      return allowed;
    }
  }
  return {};
}

/// `--ignore a,b` is `--ignore a --ignore b`.
std::vector<std::string> names_in(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (const std::string& list : lists) {
    for (const std::string_view name : split(list, ',')) {
      names.emplace_back(trim(name));
    }
  }
  return names;
}

Result<> choose_rules(Policy& policy, const JudgingOptions& options) {
  const std::vector<std::string> ignored = names_in(options.ignore);
  for (const std::string& rule : ignored) {
    if (rules::find_rule(rule) == nullptr) {
      return failure("--ignore: " + unknown_rule(rule));
    }
    policy.ignored.push_back(rule);
  }
  for (const std::string& name : names_in(options.require)) {
    const std::string rule = name == "gpu-aware" ? "mpi-not-gpu-aware" : name == "ccl" ? "ccl-init-failed" : name;
    if (rules::find_rule(rule) == nullptr) {
      return failure("--require: " + unknown_rule(rule));
    }
    if (std::ranges::count(ignored, rule) > 0) {
      return failure(fmt::format("--require {} contradicts --ignore {}", name, rule));
    }
    std::erase(policy.ignored, rule);
    policy.required.push_back(name);
  }
  return {};
}

Result<> read_earlier_reports(Policy& policy, const JudgingOptions& options) {
  if (options.accept) {
    const Result<Report> earlier = load_report(*options.accept);
    if (!earlier) {
      return failure(earlier.error());
    }
    policy.accepted.clear();
    for (const Finding& finding : earlier->findings) {
      policy.accepted.push_back(
          {.rule = finding.rule, .severity = finding.severity, .cause = finding.cause, .hardware = finding.hardware});
    }
  }
  if (!options.baseline) {
    return {};
  }
  return load_report(*options.baseline).map([&](Report earlier) {
    policy.baseline = std::make_shared<const Snapshot>(std::move(earlier.snapshot));
  });
}

}  // namespace

JudgingOptions without_outputs(JudgingOptions options) {
  options.json = options.html = options.junit = std::nullopt;
  return options;
}

void add_inputs(JudgingOptions& options, const std::vector<std::string>& words) {
  const std::filesystem::path here = probes::working_directory();
  for (const std::string& word : words) {
    std::set<std::string> names{word, word.substr(word.find('=') + 1)};
    names.insert(word.starts_with('-') && word.size() > 2 && word[1] != '-' ? word.substr(2) : word);  // -iFILE
    std::string parts = word;
    std::ranges::replace_if(
        parts, [](char letter) { return std::string_view("\t\n=,:;@<>|&()'\"`").find(letter) != std::string::npos; },
        ' ');
    std::ranges::for_each(split(parts, ' '), [&](std::string_view part) { names.emplace(part); });
    std::ranges::for_each(names, [&](const std::string& name) { options.inputs.push_back(here / name); });
  }
}

Result<Judging> Judging::build(const JudgingOptions& options, const std::optional<std::string>& input, Policy policy) {
  Result<Policy> read = options.site ? read_site_file(*options.site, std::move(policy)) : std::move(policy);
  if (!read) {
    return failure(read.error());
  }
  Judging judging;
  judging.options_ = options;
  judging.policy_ = std::move(*read);
  judging.policy_.fail_on = from_name<FailOn>(options.fail_on.value_or("")).value_or(judging.policy_.fail_on);
  return choose_rules(judging.policy_, options)
      .and_then([&] { return check_outputs(options, input); })
      .and_then([&] { return read_earlier_reports(judging.policy_, options); })
      .map([&] { return std::move(judging); });
}

Result<Judging> Judging::prepare(const JudgingOptions& options) {
  JudgingOptions completed = options;
  completed.site = options.site ? options.site : default_site_file();
  return build(completed, std::nullopt, {});
}

Result<Judging> Judging::resume(const JudgingOptions& options, const std::string& input, Policy saved) {
  return build(options, input, std::move(saved));
}

Report Judging::report_of(Snapshot snapshot) const {
  Policy policy = policy_;
  if (options_.redact) {
    reports::redact({{&snapshot, &policy}}, {.user = user_name()});
  }
  return rules::judge(std::move(snapshot), policy);
}

Result<Exit> Judging::conclude(Snapshot snapshot, const Preface& preface) const {
  const Report report = report_of(std::move(snapshot));
  bool intact = true;
  const auto emit = [&](const std::string& path, std::string_view text) {
    const Result<> written = write_output(path, text);
    if (!written) {
      log::error(written.error().text);
      intact = false;
    }
    return written.has_value();
  };
  reports::TextStyle style{.colour = wants_colour(), .whole = options_.long_text};
  std::optional<Output> printed;
  for (const Output& output : outputs_of(options_)) {
    if (output.path == "-") {
      printed = output;  // last, as a slow reader must not hold up the files
    } else if (emit(output.path, render(output, report))) {
      style.files.push_back(output.path);
    }
  }
  emit("-",
       printed ? render(*printed, report) : (preface ? preface(report) : "") + reports::render_text(report, style));
  if (report.verdict == Verdict::incomplete) {
    return Exit::incomplete;
  }
  if (!intact) {
    return Exit::usage;
  }
  const bool failed =
      std::ranges::any_of(report.findings, [&](const Finding& finding) { return fails(finding, policy_.fail_on); });
  return failed ? Exit::findings : Exit::clean;
}

Result<> Judging::save(Snapshot snapshot) const {
  std::vector<Output> outputs = outputs_of(options_);
  // A stream cannot take back an interim report.
  std::erase_if(outputs, [](const Output& output) {
    std::error_code missing;
    return output.path == "-" || std::filesystem::is_other(output.path, missing);
  });
  if (outputs.empty()) {
    return {};
  }
  const Report report = report_of(std::move(snapshot));
  Result<> outcome;
  for (const Output& output : outputs) {
    const Result<> written = write_output(output.path, render(output, report));
    outcome = outcome ? written : outcome;
  }
  return outcome;
}

Run start_run(Origin origin, const JudgingOptions& options) {
  return {.origin = origin,
          .version = std::string(probes::product_version()),
          .started = probes::timestamp(),
          .required = names_in(options.require)};
}

}  // namespace rankscope::app
