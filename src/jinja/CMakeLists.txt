lockstep_room(jinja USES core PRIVATE Utf8proc::Utf8proc)
