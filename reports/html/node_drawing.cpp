#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "rankscope/text.hpp"
#include "reports/html/node.hpp"
#include "reports/phrases.hpp"

namespace rankscope::reports::html {
namespace {

// In the units of the view box, which are about a pixel each.
constexpr int width = 480;
constexpr int core_pitch = 18;
constexpr int cores_x = 14;
constexpr int badge_x = 170;
constexpr int badge_width = 76;
constexpr int badge_pitch = 21;
constexpr int device_x = 322;
constexpr int device_width = 118;
constexpr int gpu_height = 32;
constexpr int part_pitch = 17;
constexpr int nic_pitch = 19;
constexpr int title_height = 20;
constexpr int gap = 6;
constexpr int colours = 12;
constexpr std::size_t most_named_nics = 4;  // of a band

std::string colour_of(const IdSet& ranks) {
  if (ranks.size() == 1) {
    return fmt::format("r{}", ranks.first() % colours);
  }
  return ranks.empty() ? "idle" : "shared";
}

std::string name_ranks(const IdSet& ranks) { return ranks.empty() ? "unused" : "local " + describe_ranks(ranks); }

class Drawing {
 public:
  Drawing(const Topology& topology, const std::vector<DrawnRank>& ranks) : topology_(topology), ranks_(ranks) {
    const std::vector<Band> bands = arrange_node(topology, ranks);
    has_gpus_ = std::ranges::any_of(bands, [](const Band& band) { return !band.gpus.empty(); });
    for (auto first = bands.begin(); first != bands.end();) {
      const auto last =
          std::find_if(first, bands.end(), [&](const Band& band) { return band.package != first->package; });
      add_package({first, last});
      first = last;
    }
  }

  Markup svg(const std::string& description) const {
    return markup("<svg class='node' viewBox='0 0 {} {}' role='img' aria-label='{}'>{}{}{}{}</svg>", width, bottom_,
                  description, frames_, gpu_links(), rank_lines(), content_);
  }

 private:
  int right_edge() const { return topology_.links.empty() ? width - 1 : device_x + device_width + 2 * gap; }
  int devices_x() const { return right_edge() - 2 * gap - device_width; }

  void add_package(std::span<const Band> bands) {
    const int top = bottom_ + 1;
    const int package = bands.front().package;
    bottom_ += package < 0 ? 0 : title_height;
    for (const Band& band : bands) {
      add_band(band);
    }
    if (package >= 0) {
      frames_ += markup(
          "<rect class='package' x='1' y='{}' width='{}' height='{}' rx='10'/>"
          "<text class='faint' x='{}' y='{}'>CPU package {}</text>",
          top, right_edge() - 1, bottom_ - top, cores_x, top + 13, package);
    }
    bottom_ += gap;
  }

  void add_band(const Band& band) {
    const int top = bottom_;
    const int cores_end = add_cores(band, top + title_height);
    const int devices_end = add_devices(band, top + gap);
    const int badges_height = static_cast<int>(band.badges.size()) * badge_pitch;
    const int end = std::max({cores_end, devices_end, top + gap + badges_height}) + 3;
    int y = top + gap + std::max(0, (cores_end + title_height - top - 2 * gap - badges_height) / 2);
    for (const Badge& badge : band.badges) {
      add_badge(badge, std::exchange(y, y + badge_pitch));
    }
    frames_ += markup(
        "<rect class='domain' x='{}' y='{}' width='{}' height='{}' rx='7'/><text class='title' x='{}' y='{}'>{}</text>",
        gap + 1, top, right_edge() - 2 * gap - 1, end - top, cores_x, top + 14, band.title);
    bottom_ = end + gap;
  }

  /// L3 groups flow like words, and a large one wraps. Returns the y below them.
  int add_cores(const Band& band, int y) {
    const int columns = has_gpus_ ? 8 : 16;
    int x = cores_x;
    int end = y;
    for (const std::vector<Core>& group : band.l3_groups) {
      const int count = static_cast<int>(group.size());
      const int box_width = std::min(count, columns) * core_pitch + 2;
      const int box_height = (count + columns - 1) / columns * core_pitch + 2;
      if (x + box_width > cores_x + columns * (core_pitch + 1)) {
        x = cores_x;
        y = end;
      }
      content_ += markup("<rect class='l3' x='{}' y='{}' width='{}' height='{}' rx='4'/>", x, y, box_width, box_height);
      for (int index = 0; index < count; ++index) {
        add_core(group[index], x + 2 + index % columns * core_pitch, y + 2 + index / columns * core_pitch);
      }
      x += box_width + 3;
      end = std::max(end, y + box_height + 3);
    }
    return end;
  }

  void add_core(const Core& core, int x, int y) {
    const std::string mark = core.ranks.size() == 1 ? core.ranks.str() : core.ranks.empty() ? "" : "+";
    content_ += markup(
        "<g class='core {}'><title>CPUs {}: {}</title><rect x='{}' y='{}' width='16' height='16' rx='3'/>"
        "<text x='{}' y='{}'>{}</text></g>",
        colour_of(core.ranks), core.cpus.str(), name_ranks(core.ranks), x, y, x + 8, y + 11.5, mark);
  }

  void add_badge(const Badge& badge, int y) {
    const std::string name = badge.ranks.size() == 1 ? name_ranks(badge.ranks) : counted(badge.ranks.size(), "rank");
    content_ += markup(
        "<g class='badge {}'><title>{}</title><rect x='{}' y='{}' width='{}' height='18' rx='9'/><text x='{}' "
        "y='{}'>{}</text></g>",
        colour_of(badge.ranks), name_ranks(badge.ranks), badge_x, y, badge_width, badge_x + badge_width / 2, y + 13,
        name);
    if (badge.far) {
      content_ += markup(
          "<g class='far-tag'><rect x='{}' y='{}' width='24' height='14' rx='3'/><text x='{}' y='{}'>far</text></g>",
          badge_x + badge_width + 2, y + 2, badge_x + badge_width + 14, y + 12.5);
    }
    badges_.emplace_back(badge, y + 9);
  }

  /// The ranks that use a device; an id without a part stands for all its parts.
  IdSet users_of(const GpuId& device) const {
    IdSet users;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      for (const GpuId& id : ranks_[rank].gpus) {
        if (overlap(id, device)) {
          users.add(rank);
        }
      }
    }
    return users;
  }

  /// Returns the y below the GPU.
  int add_gpu(const Gpu& gpu, int y) {
    const int x = devices_x();
    const int parts = gpu.parts > 1 ? gpu.parts : 0;
    const int height = parts > 0 ? title_height + parts * part_pitch : gpu_height;
    const IdSet users = users_of({gpu.pci});
    const std::string address = gpu.pci.str().substr(gpu.pci.domain == 0 ? 5 : 0);
    const std::string use = ranks_.empty() ? shorten(gpu.model, 17) : shorten(name_ranks(users), 18);
    content_ += markup(
        "<g class='gpu {}'><title>{} {}</title><rect x='{}' y='{}' width='{}' height='{}' rx='5'/>"
        "<text class='title' x='{}' y='{}'>GPU {}</text><text x='{}' y='{}'>{}</text></g>",
        parts > 0 || ranks_.empty() ? "plain" : colour_of(users), gpu.model, gpu.pci.str(), x, y, device_width, height,
        x + gap, y + 14, address, x + gap, y + 27, parts > 0 ? "" : use);
    ports_[{gpu.pci}] = y + (parts > 0 ? title_height : gpu_height) / 2;
    for (int part = 0; part < parts; ++part) {
      const int top = y + title_height - 1 + part * part_pitch;
      const IdSet own = users_of({gpu.pci, part});
      content_ += markup(
          "<g class='gpu part {}'><rect x='{}' y='{}' width='{}' height='15' rx='3'/>"
          "<text x='{}' y='{}'>part {}{}</text></g>",
          colour_of(own), x + 3, top, device_width - 6, x + gap + 2, top + 11, part,
          ranks_.empty() ? ""
          : own.empty()  ? ": unused"
                         : ": local " + shorten(own.str(), 5));
      ports_[{gpu.pci, part}] = top + 8;
    }
    return y + height + 3;
  }

  int add_nic(const std::string& name, const std::string& details, int y) {
    content_ += markup(
        "<g class='nic'><title>{}</title><rect x='{}' y='{}' width='{}' height='16' rx='8'/>"
        "<text x='{}' y='{}'>{}</text></g>",
        details, devices_x(), y, device_width, devices_x() + gap, y + 11.5, shorten(name, 18));
    return y + nic_pitch;
  }

  int add_devices(const Band& band, int y) {
    for (const Gpu& gpu : band.gpus) {
      y = add_gpu(gpu, y);
    }
    if (band.nics.size() > most_named_nics) {
      return add_nic(counted(band.nics.size(), "NIC"), band.nics.front().model, y);
    }
    for (const Nic& nic : band.nics) {
      const std::string name = nic.names.empty() ? nic.pci.str() : nic.names.front();
      y = add_nic("NIC " + name + (nic.down ? " down" : ""), nic.model + " " + nic.pci.str(), y);
    }
    return y;
  }

  Markup rank_lines() const {
    Markup lines;
    for (const auto& [badge, y] : badges_) {
      const int from = badge_x + badge_width + (badge.far ? 26 : 0);
      const std::string style = badge.far ? "far" : badge.roams ? "roams" : "near";
      for (const GpuId& id : badge.gpus) {
        const int port = ports_.at(ports_.contains(id) ? id : GpuId{id.pci});
        lines += markup("<path class='wire {0}' d='M{1} {2}C{3} {2} {3} {5} {4} {5}'/>", style, from, y,
                        (from + devices_x()) / 2, devices_x(), port);
      }
    }
    return lines;
  }

  /// Arcs in the right margin; a link to a switch or a CPU ends on one upright bar.
  Markup gpu_links() const {
    const int x = devices_x() + device_width;
    std::set<std::pair<int, int>> arcs;
    std::set<int> stubs;
    for (const GpuLink& link : topology_.links) {
      const auto from = ports_.find({link.from});
      const auto to = link.to ? ports_.find({*link.to}) : ports_.end();
      if (from != ports_.end() && to != ports_.end()) {
        arcs.insert(std::minmax(from->second, to->second));
      } else if (from != ports_.end()) {
        stubs.insert(from->second);
      }
    }
    std::string path;
    for (const auto& [top, end] : arcs) {
      path += fmt::format("M{0} {1}C{2} {1} {2} {3} {0} {3}", x, top, x + 18 + 36 * (end - top) / bottom_, end);
    }
    for (const int y : stubs) {
      path += fmt::format("M{} {}H{}V{}", x, y, width - 8, *stubs.begin());
    }
    return path.empty() ? Markup() : markup("<path class='link' d='{}'/>", path);
  }

  const Topology& topology_;
  const std::vector<DrawnRank>& ranks_;
  bool has_gpus_ = false;
  int bottom_ = 0;
  Markup frames_;
  Markup content_;
  std::vector<std::pair<Badge, int>> badges_;  // with the y of each
  std::map<GpuId, int> ports_;                 // the y at which lines meet a device
};

}  // namespace

Markup draw_node(const Topology& topology, const std::vector<DrawnRank>& ranks, const std::string& description) {
  return Drawing(topology, ranks).svg(description);
}

}  // namespace rankscope::reports::html
