#include "launch/elastic/network.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <cstdlib>
#include <memory>
#include <set>
#include <sstream>
#include <vector>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {
namespace {

// An entry is a name, or a subnet such as 10.0.0.0/24.
bool is_listed(const ifaddrs& interface, const std::string& list) {
  const uint64_t own = ntohl(reinterpret_cast<const sockaddr_in*>(interface.ifa_addr)->sin_addr.s_addr);
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    if (entry == interface.ifa_name) return true;
    const size_t slash = entry.find('/');
    in_addr subnet{};
    if (slash == std::string::npos || ::inet_pton(AF_INET, entry.substr(0, slash).c_str(), &subnet) != 1) continue;
    const auto bits = std::strtoul(entry.c_str() + slash + 1, nullptr, 10);
    if (bits <= 32 && (own ^ ntohl(subnet.s_addr)) >> (32 - bits) == 0) return true;
  }
  return false;
}

using FoundSetting = std::optional<MpiSettings::Setting>;

std::string only_interface(const FoundSetting& included, const FoundSetting& excluded) {
  if (!included && !excluded) return "";
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(first, ::freeifaddrs);
  std::multiset<std::string> all;
  std::vector<std::string> allowed;
  for (const ifaddrs* own = first; own != nullptr; own = own->ifa_next) {
    const bool is_ipv4 = own->ifa_addr != nullptr && own->ifa_addr->sa_family == AF_INET;
    if (!is_ipv4 || (own->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    all.emplace(own->ifa_name);
    if (included ? is_listed(*own, included->value) : !is_listed(*own, excluded->value)) {
      allowed.emplace_back(own->ifa_name);
    }
  }
  // The launcher would listen on only the first of an interface's addresses.
  return allowed.size() == 1 && all.count(allowed.front()) == 1 ? allowed.front() : "";
}

}  // namespace

std::string interface_of_job(const MpiSettings& settings, bool has_ranks) {
  std::string of_ranks = only_interface(settings.find({"btl_tcp_if_include"}), settings.find({"btl_tcp_if_exclude"}));
  if (has_ranks && !of_ranks.empty()) return of_ranks;
  return only_interface(settings.find({"oob_tcp_if_include", "prte_if_include"}),
                        settings.find({"oob_tcp_if_exclude", "prte_if_exclude"}));
}

}  // namespace lockstep
