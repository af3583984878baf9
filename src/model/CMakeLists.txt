find_package(Pcre2 REQUIRED)

