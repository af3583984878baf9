"""Seeded templates that mix everything that lockstep's Jinja knows, also in ways that make no sense."""

import random

VARIABLES = {
    "s": "  Héllo,\u00a0wor'ld <b>\n\n two \x1f",
    "w": "a,b,,c",
    "e": "",
    "n": 7,
    "f": 2.5,
    "z": None,
    "l": [3, 1, 2, 1],
    "t": ["b", "A", "a", "日本\U0001f600", 'q"\\\t\x7f\u200b'],
    "d": {"role": "user", "items": 1, "update": 2, "b": [], "A": {"x": [1e16, 1e-5, -0.0, True, {}]}},
    "m": [{"role": "user", "n": 2}, {"role": "tool", "n": 1, "calls": [{"name": "f"}]}, {"role": "user", "n": 0}],
}
NAMES = [*VARIABLES, "missing", "x", "y"]
LITERALS = ["0", "1", "2", "-1", "-3", "1.0", "1e3", "true", "False", "none", "''", "','", "'a'", "'role'", "'user'"]
LITERALS += [r"'\n'", r'"\x41\u00e9\101\q"', "'a' 'b'", "[]", "{}", "()", "'}}'", "'<'", "ns.v", "range(3)", "'{}!'"]
SUFFIXES = str.split("""
    .role .items .update .n .0 [0] [-1] [9] ['role'] ['items'] ['keys'] [1:] [:-1] [::-1] [-2:0:-1] [1:9:2] .items()
    .keys() .values() .get('role') .get('q',1) .strip() .lstrip('H\\x20') .rstrip() .split() .split(',')
    .split(none,1) .rsplit(',',1) .rsplit(none,1) .startswith('a') .endswith(('c','x')) .replace(',','--',2)
    .upper() .lower() .title() .capitalize() .find('l') .rfind('l') .count(',') .join(t) .splitlines() .format(n)
""")
FILTERS = str.split("""
    trim trim('a') length first last list string safe e lower upper capitalize reverse items tojson sort unique
    tojson(indent=2) tojson(true) tojson(separators=(',',':'),sort_keys=true) tojson(indent=0) default('D')
    d(1,true) join join('-') join(',',attribute='role') select reject('odd') select('>',1) selectattr('calls')
    dictsort rejectattr('role','equalto','user') selectattr('role','in',['tool'])
    map(attribute='calls.0.name',default=0) map('string') map(attribute='n') sort(attribute='n') sort(true)
    unique(attribute='role') indent indent(2,true,true) replace('a',1) int min max
""")
TESTS = str.split("""
    defined undefined none string mapping iterable sequence number integer float boolean true false callable odd
    even divisibleby(2) eq(1) in(l) sameas(false)
""")
OPERATORS = ["+", "+", "-", "*", "/", "//", "%", "~", "==", "!=", "<", ">=", "in", "not in", "and", "or"]
LOOP = ["index", "index0", "first", "last", "length", "revindex", "revindex0", "previtem", "nextitem"]
TEXTS = ["", "a", " ", "\n", "  \n  ", "\tb\n\t", "\r\n", " c ", "\n\n", "{", "\u00a0"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(NAMES if rng.random() < 0.7 else LITERALS)

    def inner():
        return expression(rng, rng.randrange(depth))

    return rng.choice(
        [
            lambda: f"({inner()}){rng.choice(SUFFIXES)}",
            lambda: f"{rng.choice(NAMES)}{rng.choice(SUFFIXES)}",
            lambda: f"{inner()}|{rng.choice(FILTERS)}",
            lambda: f"{inner()}|{rng.choice(FILTERS)}|list",
            lambda: f"{inner()} is {rng.choice(['', 'not '])}{rng.choice(TESTS)}",
            lambda: f"{inner()} {rng.choice(OPERATORS)} {inner()}",
            lambda: f"{inner()} {rng.choice(OPERATORS)} {inner()}",
            lambda: f"{rng.choice(['not ', '-'])}{inner()}",
            lambda: f"({inner()} if {inner()}{rng.choice(['', ' else ' + inner()])})",
            lambda: rng.choice(["[{}, {}]", "({}, {})", "{{'k': {}, 1: {}}}"]).format(inner(), inner()),
        ]
    )()


def tag(rng, content, marks="%%"):
    return f"{{{marks[0]}{rng.choice(['', '', '-', '+'])} {content} {rng.choice(['', '', '-'])}{marks[1]}}}"


def statement(rng, depth, in_loop, may_call):
    def value():
        return expression(rng, rng.choice([0, 0, 0, 1]))

    def block(opening, closing, middles=(), loops=in_loop):
        parts = [tag(rng, opening), body(rng, depth - 1, loops, may_call)]
        for middle in middles:
            if rng.random() < 0.4:
                parts += [tag(rng, middle), body(rng, depth - 1, False, may_call)]
        return "".join(parts) + tag(rng, closing)

    name = rng.choice(["x", "y", "n"])
    choices = [
        lambda: tag(rng, value(), "{}"),
        lambda: tag(rng, name, "{}"),
        lambda: tag(rng, "note", "##"),
        lambda: tag(rng, f"set {name} = {value()}"),
        lambda: tag(rng, f"set ns.v = {value()}"),
    ]
    if may_call:
        choices.append(lambda: tag(rng, rng.choice(["call()", f"call({value()})", "call(1, y=2)"]), "{}"))
    if in_loop:
        choices.append(lambda: tag(rng, "loop." + rng.choice(LOOP), "{}"))
        choices.append(lambda: tag(rng, rng.choice(["break", "continue"])))
    if depth > 0:
        source = rng.choice(
            [f"{name} in l", "x, y in d.items()", f"{name} in m if ns.v", "x in missing", "x in t if x"]
        )
        choices += 2 * [
            lambda: block(f"if {value()}", "endif", [f"elif {value()}", "else"]),
            lambda: block(f"for {source}", "endfor", ["else"], loops=True),
        ]
        choices.append(lambda: block(f"set {name}", "endset", loops=False))
        choices.append(lambda: block("generation", "endgeneration", loops=False))
    return rng.choice(choices)()


def body(rng, depth, in_loop=False, may_call=True):
    count = rng.randrange(1, 4)
    return "".join(rng.choice(TEXTS) + statement(rng, depth, in_loop, may_call) for _ in range(count)) + rng.choice(
        TEXTS
    )


def random_template(seed):
    rng = random.Random(seed)
    start = "{% set ns = namespace(v=1) %}"
    if seed % 3 > 0:
        return start + "{{ " + expression(rng, rng.randrange(1, 4)) + " }}"
    macro = "{% macro call(x, y=x) %}" + body(rng, 1, may_call=False) + "{% endmacro %}"
    return rng.choice(TEXTS) + start + macro + body(rng, 2)
