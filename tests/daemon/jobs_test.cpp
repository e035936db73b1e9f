#include "app/daemon/jobs.hpp"

#include <gtest/gtest.h>

namespace rankscope::test {
namespace {

TEST(Steps, OneWithARankThatEndedUnseenIsNotRead) {
  Report report{.snapshot = {.layouts = {Layout{.ranks = {{}, {}}}}}};
  StepStatus status;
  EXPECT_TRUE(app::summarise(report, status));
  EXPECT_EQ(status.state, StepState::read);
  EXPECT_EQ(status.ranks, 2);

  report.snapshot.layouts[0] = Unknown{"a rank was not seen while it ran"};
  const Result<> read = app::summarise(report, status);
  ASSERT_FALSE(read);
  EXPECT_EQ(read.error().text, "a rank was not seen while it ran");
}

}  // namespace
}  // namespace rankscope::test
