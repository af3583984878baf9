"""lockstep's Jinja gives the text that transformers' gives, or it refuses."""

import copy
import datetime
import json
import os
import subprocess

import pytest
from lockstep import native_folder
from random_templates import VARIABLES, random_template
from transformers.utils.chat_template_utils import _compile_jinja_template

NOW = datetime.datetime(2031, 2, 3, 4, 5, 6)


def ours(templates, variables=VARIABLES):
    requests = "".join(json.dumps({"template": one, "variables": variables}) + "\n" for one in templates)
    result = subprocess.run(
        [native_folder() / "render_templates"], input=requests.encode(), capture_output=True, check=True
    )
    return [json.loads(line) for line in result.stdout.splitlines()]


def theirs(template, variables=VARIABLES):
    """None where Jinja fails. It gets a copy, since `indent` appends to a list that it is given."""
    try:
        return _compile_jinja_template(template).render(**copy.deepcopy(variables), strftime_now=NOW.strftime)
    except Exception:
        return None


IDIOMS = [
    "{% for x in m %}{{ '<' + x['role'] + '>\n' }}"
    "{% if (x.role == 'user') != (loop.index0 % 2 == 0) %}!{% endif %}{% endfor %}",
    "{% for x in m[::-1] %}{% set i = (m|length - 1) - loop.index0 %}{{ m[i].n }}{% endfor %}",
    "{{ '<a>\n b\n</a>\n\nc'.split('</a>')[0].rstrip('\\n').split('<a>')[-1].lstrip('\\n') }}",
    "{% set ns = namespace(i=0, done=false) %}"
    "{% for x in l if not ns.done %}{{ x }}{% set ns.done = x == 1 %}{% endfor %}",
    "{% for x in l %}{% set n = x %}{% endfor %}{{ n }}",
    "{% if not date is defined %}{% set date = strftime_now('%d %b %Y, %A %H:%M') %}{% endif %}{{ date }}",
    "{% for k, v in d.items() if k != 'b' %}{{ '\"' + k + '\": ' + v|tojson }}{{ ', ' if not loop.last }}{% endfor %}",
    "{{ d|tojson(indent=4) }}{{ t|tojson }}{{ t|tojson(ensure_ascii=true) }}{{ d }}{{ t }}",
    "{{ m|selectattr('role', 'equalto', 'user')|list|length }}{{ l|reject('equalto', 1)|join(', ') }}",
    "{{ '<' + '>'|safe }}{{ '<' ~ '>'|safe }}",
    "{% macro walk(x) %}{% if x is mapping %}"
    "{% for k in x %}{{ k }}({{ walk(x[k]) }}){% endfor %}{% endif %}{% endmacro %}{{ walk(d) }}",
    "  {% if n %}\n  a\n  {% endif %}\n{{ n }}\n  {#- gone -#}\n  {%+ if n +%}\n{% endif %}\r\nend\n",
    "{{ " + " + ".join(["'a'"] * 150) + " }}",
    "{% if z %}{{ n|filesizeformat }}{% endif %}unreached",
]


def test_the_idioms_of_chat_templates_render_as_in_transformers():
    assert ours(IDIOMS) == [{"text": theirs(template)} for template in IDIOMS]


def test_random_templates_render_as_in_transformers_or_are_refused():
    templates = [random_template(seed) for seed in range(int(os.environ.get("LOCKSTEP_RANDOM_TEMPLATES", 3000)))]
    pairs = [
        (template, answer.get("text"), theirs(template))
        for template, answer in zip(templates, ours(templates), strict=True)
    ]
    assert [pair for pair in pairs if pair[1] is not None and pair[1] != pair[2]] == []
    rendered = sum(mine is not None for _, mine, _ in pairs)
    assert rendered > 0.8 * sum(text is not None for _, _, text in pairs) > len(templates) / 3


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("a\n\n{{ raise_exception('Roles must alternate') }}", 'line 3: it says "Roles must alternate"'),
        ("{% if z %}\n{% elif missing.role %}{% endif %}", 'line 2: it looks into the undefined "missing"'),
        ("{{ 'a' + z }}", "it cannot add a string and none"),
        ("{{ n|filesizeformat }}", "does not support the filter filesizeformat"),
        ("\n{% include 'other' %}", "line 2: lockstep's Jinja does not support the tag include"),
        ("{{ 'ß'.upper() }}", 'changing the case of "ß"'),
        ("{% for x in l %}", "it ends within a block"),
        ("{{ " + "(" * 5000 + ")" * 5000 + " }}", "it nests more than"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "its macros call each other too deeply"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "run more than"),
        (
            "{% set ns = namespace(x='a') %}{% for _ in range(99) %}{% set ns.x = ns.x * 9 %}{% endfor %}",
            "more than 256",
        ),
        ("{% set ns = namespace(x=[]) %}{% for _ in range(999) %}{% set ns.x = [ns.x] %}{% endfor %}", "nests lists"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_says_why_and_where(template, message):
    assert message in ours([template])[0]["error"]
