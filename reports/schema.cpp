#include <nlohmann/json.hpp>

#include "reports/document.hpp"
#include "reports/placement_documents.hpp"
#include "reports/reflection.hpp"
#include "reports/render.hpp"

namespace rankscope::reports {
namespace {

using Json = nlohmann::ordered_json;

Json typed(std::string_view type) { return {{"type", type}}; }
Json defined(std::string_view name) { return {{"$ref", "#/$defs/" + std::string(name)}}; }
Json either(const Json& one, const Json& other) { return {{"anyOf", Json::array({one, other})}}; }
Json matching(std::string_view pattern) { return {{"type", "string"}, {"pattern", pattern}}; }

template <class T>
Json schema_of(bool required);

/// Only the public keys are `required`: a saved snapshot may lack what a later release has added.
template <Record T>
Json record_schema(bool required) {
  Json schema = typed("object");
  const T record{};
  for_each_field(record, [&]<class Member>(std::string_view name, const Member&) {
    schema["properties"][std::string(name)] = schema_of<Member>(required && name != "policy");
    if (required) {
      schema["required"].push_back(name);
    }
  });
  return schema;
}

template <class T>
Json leaf_schema() {
  if constexpr (std::same_as<T, bool>) {
    return typed("boolean");
  } else if constexpr (std::integral<T>) {
    return typed("integer");
  } else if constexpr (std::floating_point<T>) {
    return defined("number");
  } else if constexpr (Spelled<T>) {
    Json names;
    for (std::string_view list = spellings(T{}); !list.empty();) {
      names.push_back(take_word(list));
    }
    return {{"enum", names}};
  } else if constexpr (std::same_as<T, IdSet>) {
    return defined("range");
  } else if constexpr (std::same_as<T, PciAddress> || std::same_as<T, GpuId>) {
    return defined("address");
  } else {
    return typed("string");
  }
}

template <class T>
Json schema_of(bool required) {
  if constexpr (std::same_as<T, Snapshot>) {
    return defined("snapshot");
  } else if constexpr (Record<T>) {
    return record_schema<T>(required);
  } else if constexpr (is_a<T, std::vector>) {
    return {{"type", "array"}, {"items", schema_of<typename T::value_type>(required)}};
  } else if constexpr (is_a<T, std::map>) {
    return {{"type", "object"}, {"additionalProperties", schema_of<typename T::mapped_type>(required)}};
  } else if constexpr (requires(T value) { *value; }) {
    const Json inner = schema_of<std::remove_cvref_t<decltype(*std::declval<T>())>>(required);
    return std::is_pointer_v<T> ? inner : either(inner, is_a<T, Fact> ? defined("unknown") : typed("null"));
  } else {
    return leaf_schema<T>();
  }
}

}  // namespace

std::string render_schema() {
  Json schema{
      {"$schema", "https://json-schema.org/draft/2020-12/schema"},
      {"title", "rankscope report"},
      {"description",
       "The output of --json for the commands that judge, for topology and for plan. Later releases may add keys."},
      {"type", "object"}};
  // A key means the same in every document, so they differ only in the keys that they must have.
  for (const auto& [title, document] : {std::pair{"commands that judge", schema_of<ReportDocument>(true)},
                                        {"topology", schema_of<TopologyDocument>(true)},
                                        {"plan", schema_of<PlanDocument>(true)}}) {
    schema["properties"].update(document["properties"]);
    schema["anyOf"].push_back({{"title", title}, {"required", document["required"]}});
  }
  schema["properties"]["schema_version"]["const"] = json_schema_version;
  schema["$defs"] = {{"range", matching(R"(^(\d+(-\d+)?(,\d+(-\d+)?)*)?$)")},
                     {"address", matching(R"(^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9a-f](/\d+)?$)")},
                     {"number", either(typed("number"), typed("null"))},
                     {"unknown", record_schema<Gap>(true)},
                     {"snapshot", record_schema<Snapshot>(false)}};
  return schema.dump(1) + '\n';
}

}  // namespace rankscope::reports
