# What ast-grep's own rules pass over in C and C++. LANGUAGE stands for either.
id: function-with-indirect-result
language: LANGUAGE
role: item
symbolType: function
rule:
  kind: function_definition
  has:
    field: declarator
    not: { kind: function_declarator }
    has:
      stopBy: end
      kind: function_declarator
      has: { field: declarator, pattern: $NAME }
name: $NAME
---
id: typedef
language: LANGUAGE
role: item
symbolType: struct
rule:
  kind: type_definition
  has:
    field: declarator
    any:
      - { kind: type_identifier, pattern: $NAME }
      - has: { stopBy: end, kind: type_identifier, pattern: $NAME }
  not:
    has:
      field: type
      all: [{ has: { field: name, pattern: $_ } }, { has: { field: body, pattern: $_ } }]
name: $NAME
