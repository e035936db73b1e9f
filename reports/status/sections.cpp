#include "reports/status/sections.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "rankscope/text.hpp"
#include "reports/html/parts.hpp"
#include "reports/node_text.hpp"
#include "reports/status/gpus.hpp"
#include "reports/status/status.hpp"

namespace rankscope::reports {
namespace {

constexpr std::array change_names{"found", "cleared", "no longer checked", "ended with its job", "logged"};

Markup tag(std::string_view tone, std::string_view text) { return markup("<b class='state {}'>{}</b>", tone, text); }

Markup tag(Severity severity, std::string_view text) {
  return tag(name_of(severity), fmt::format("{} {}", html::mark_of(severity), text));
}

/// A GPU is marked by the findings that count against it.
Markup gpu_row(const GpuStatus& gpu, const Row& cells, const std::vector<JobStatus>& jobs) {
  std::optional<Severity> worst = gpu.lost == true ? std::optional(Severity::error) : std::nullopt;
  Markup state = gpu.lost == true ? tag(Severity::error, "lost") : Markup();
  for (const Finding* finding : gpu.findings) {
    if (finding->severity > Severity::note && !finding->accepted) {
      worst = std::max(worst, std::optional(finding->severity));
      state += tag(finding->severity, finding->rule);
    } else if (finding->accepted) {
      state += tag("unknown", finding->rule + ", accepted");
    }
  }
  if (state.empty()) {
    state = gpu.answered ? tag("pass", "✓ no fault found") : tag("unknown", "? not read");
  }
  std::vector<std::string> users;
  for (const JobStatus& job : jobs) {
    const auto uses_it = [&](const StepStatus& step) {
      return std::ranges::count(step.gpus, gpu.address, [](const GpuId& id) { return id.pci.str(); }) > 0;
    };
    users.insert(users.end(), std::ranges::any_of(job.steps, uses_it) ? 1 : 0, job.id);
  }
  return markup("<tr class='{}'><th>{}</th><td>{}</td>{}<td>{}</td></tr>",
                worst ? fmt::format("faulty {}", name_of(*worst)) : "", cells.front(), state,
                html::cells({cells.begin() + 1, cells.end()}), users.empty() ? "-" : join(users, ", "));
}

Markup gpu_table(const Checkup& checkup) {
  Markup rows;
  for (const GpuStatus& gpu : gpu_statuses(checkup.node)) {
    rows += gpu_row(gpu, gpu_cells(checkup.node, gpu), checkup.jobs);
  }
  Row headings = gpu_headings();
  headings.insert(headings.begin() + 1, "state");
  headings.emplace_back("jobs");
  return rows.empty() ? rows : html::table("GPUs", headings, rows);
}

Markup state_of(const StepStatus& step) {
  constexpr std::array unread{"", "only starts other steps", "? not read: it is another user's",
                              "? not read: it did not answer in time", "? not read: `daemon -v` logs why"};
  if (step.state != StepState::read) {
    return markup("<b class='state unknown'>{}</b>", html::prose(unread.at(static_cast<std::size_t>(step.state))));
  }
  Markup state = step.findings.empty() ? tag("pass", "✓ no findings") : Markup();
  for (const JobFinding& finding : step.findings) {
    state += markup("<div>{}{}{}</div>", tag(finding.severity, finding.rule), finding.summary,
                    finding.ranks.empty() ? "" : " (" + describe_ranks(finding.ranks) + ")");
  }
  if (!step.not_checked.empty()) {
    state += markup("<abbr class='aside' title='{}'>{} not checked</abbr>", join(step.not_checked, ", "),
                    counted(step.not_checked.size(), "rule"));
  }
  return state;
}

std::string gpu_use_of(const JobStatus& job) {
  if (!job.gpus_held || (job.gpus_held == 0 && job.gpus_in_use.value_or(0) == 0)) {
    return job.gpus_held ? "none" : "?";
  }
  return fmt::format("{} of {}", job.gpus_in_use ? std::to_string(*job.gpus_in_use) : "?", *job.gpus_held);
}

Markup job_rows(const JobStatus& job) {
  Markup rows;
  for (const StepStatus& step : job.steps) {
    const Markup head = markup("<th rowspan='{0}'>{1} <small>{2}</small></th><td rowspan='{0}'>{3}</td>",
                               job.steps.size(), job.id, job.owner.value_or(""), gpu_use_of(job));
    const bool read = step.state == StepState::read;
    rows += markup("<tr>{}{}<td class='wide'>{}</td><td>{}</td></tr>", rows.empty() ? head : Markup(),
                   html::cells({step.id, read ? std::to_string(step.ranks) : "-"}), state_of(step),
                   status::time_of(step.checked));
  }
  return rows;
}

std::string_view name_of_change(const Change& change) { return change_names.at(static_cast<std::size_t>(change.kind)); }

std::string place_of(const Change& change) { return change.job.empty() ? change.device : "job " + change.job; }

Markup change_row(const Change& change) {
  const bool is_news = is_bad_news(change);
  const bool cleared = change.kind == ChangeKind::cleared;
  const Markup what =
      is_news ? tag(change.severity, name_of_change(change))
              : tag(cleared ? "pass" : "unknown", fmt::format("{}{}", cleared ? "✓ " : "", name_of_change(change)));
  return markup("<tr><td>{}</td><td>{}</td>{}<td class='wide'>{}{}</td></tr>", status::time_of(change.time), what,
                html::cells({place_of(change).empty() ? "node" : place_of(change), change.rule}),
                is_news ? "" : "was: ", html::prose(change.message));
}

}  // namespace

bool is_bad_news(const Change& change) { return change.kind == ChangeKind::found || change.kind == ChangeKind::logged; }

std::string describe_change(const Change& change) {
  const std::string place = place_of(change);
  return fmt::format("{}: {} on {}: {}", name_of_change(change),
                     label(change.severity, change.rule.empty() ? "incomplete" : change.rule),
                     place.empty() ? "the node" : place, change.message);
}

Markup status::time_of(const std::string& utc) {
  const std::size_t middle = utc.find('T');
  return markup("<time datetime='{}'>{} {} UTC</time>", utc, utc.substr(0, middle), utc.substr(middle + 1, 8));
}

Markup status::hardware_section(const Checkup& checkup) {
  return html::card(markup("<p class='aside'>{}</p>{}{}", describe_hardware(checkup.node), gpu_table(checkup),
                           html::text_table("Fabric ports", port_rows(checkup.node))));
}

Markup status::jobs_section(const Checkup& checkup) {
  Markup rows;
  std::ranges::for_each(checkup.jobs, [&](const JobStatus& job) { rows += job_rows(job); });
  return rows.empty()
             ? rows
             : html::card(html::table("Jobs", {"job", "GPUs in use", "step", "ranks", "state", "looked at"}, rows) +
                          markup("<p class='aside'>A job's owner gets the details and the fix from "
                                 "<code>rankscope watch --job JOB.STEP</code>.</p>"));
}

Markup status::history_section(const Checkup& checkup) {
  Markup rows;
  for (const Change& change : checkup.history | std::views::reverse) {
    rows += change_row(change);
  }
  return html::card(rows.empty() ? markup("<p>No fault has been found since the daemon started.</p>")
                                 : html::table("Recent changes", {"seen", "change", "where", "rule", "what"}, rows));
}

}  // namespace rankscope::reports
