find_package(Libzip REQUIRED)

# glibc has iconv built in, but where GNU's libiconv is installed too, as in conda, its header is the one that is found.
find_library(LIBICONV iconv)
if(LIBICONV)
  set(iconv_library ${LIBICONV})
endif()

lockstep_room(io USES core PRIVATE Libzip::Libzip Utf8proc::Utf8proc ZLIB::ZLIB ${iconv_library})
target_compile_definitions(lockstep_io PRIVATE ZLIB_CONST)
