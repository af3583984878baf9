#include <nlohmann/json.hpp>

#include "fuzz/target.hpp"
#include "lockstep/jinja/template.hpp"

namespace lockstep::test {
namespace {

Specimen template_specimen(std::string source) {
  const std::string variables = R"({"tools": [{"name": "f", "limit": 2.5, "kinds": ["é", null]}], "eos": "</s>",
  "messages": [{"role": "user", "content": " a\nb "}, {"role": "assistant", "content": "<t>c</t>\n\nd"}]})";
  return {{{.content = std::move(source)}, {.content = variables}},
          [](const DataFolder& /*folder*/, const std::vector<SpecimenFile>& given) {
            jinja::Template(given[0].content, "it").render(parse_json(given[1].content, "the variables"));
          }};
}

}  // namespace

std::vector<Specimen> template_specimens() {
  return {template_specimen(R"({# A comment. -#}
{%- set ns = namespace(last=messages|length - 1) %}
{%- for m in messages[::-1] if m.role != 'tool' %}
  {%- if loop.first and not (m['content'].startswith("\x3c") or 7 // 2 % 2 > 1.5) %}{% set ns.last = loop.index0 %}
  {%- elif m.content is not string %}{{ raise_exception('no ' ~ m) }}{% else %}{% continue %}{% endif %}
  {{- m.content.split('</t>')[-1].lstrip('\n') + eos if loop.last else m.role|upper * 2 }}
{%- else %}{{ strftime_now('%d %b') }}{% endfor %})"),
          template_specimen(R"({% macro show(x, margin=2) %}{% for k, v in x|dictsort %}{{ k|trim }}:
{{ show(v) if v is mapping else v|tojson(indent=margin)|indent(1) }}{% endfor %}{% endmacro %}
{% set all %}{{ tools|selectattr('name', 'in', ['f'])|map(attribute='kinds.0')|unique|join(', ') }}{% endset %}
{% for i in range(2) %}{% generation %}{{ show(tools.0) ~ (all|safe + '<', {'i': i}.get(i)) |length }}{% endgeneration %}
{% break %}{% endfor %})")};
}

}  // namespace lockstep::test
