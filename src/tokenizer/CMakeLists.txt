find_package(Pcre2 REQUIRED)

lockstep_room(tokenizer USES core io jinja PRIVATE Pcre2::Pcre2 Utf8proc::Utf8proc)
