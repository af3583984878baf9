find_package(Pcre2 REQUIRED)

lockstep_room(model USES core graph data checkpoint ops pt2 aten objective PRIVATE Pcre2::Pcre2)
