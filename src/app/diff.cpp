#include "reports/diff.hpp"

#include "app/commands.hpp"
#include "app/output.hpp"
#include "reports/json_writer.hpp"
#include "reports/redact.hpp"
#include "rules/judge.hpp"

namespace rankscope::app {

Result<Exit> run_diff(const DiffOptions& options) {
  if (const Result<> allowed = check_output("--json", options.json, {options.before, options.after}); !allowed) {
    return failure(allowed.error());
  }
  Result<Report> before = load_report(options.before);
  Result<Report> after = before ? load_report(options.after) : failure(before.error());
  if (!after) {
    return failure(after.error());
  }
  if (options.redact) {
    reports::redact({{&before->snapshot, &before->policy}, {&after->snapshot, &after->policy}}, {.user = user_name()});
  }
  // Judged by the same rules, two runs differ only in their facts and their policies.
  const reports::Difference difference =
      reports::compare_runs(rules::judge(std::move(before->snapshot), before->policy),
                            rules::judge(std::move(after->snapshot), after->policy));
  const std::string text = reports::difference_text(difference, options.long_text, wants_colour());
  return write_json_and_text(options.json, reports::json::write(difference), text).map([&] {
    return options.exit_code && !difference.changes.empty() ? Exit::findings : Exit::clean;
  });
}

}  // namespace rankscope::app
