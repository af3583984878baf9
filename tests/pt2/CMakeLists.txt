find_package(ZLIB REQUIRED)
lockstep_test(pt2 SOURCES archive_test.cpp formula_test.cpp specimen.cpp USES pt2 LINKS ZLIB::ZLIB)
