//! Structural search, replacement and outlines. The oracle is ast-grep's own command.

use longreach_lab::{Dialect, Lab, Shape, assert_same_tree, python_tool};
use serde_json::{Value, json};

use crate::agent_in_app;

/// Real code in several languages, the same on both sides.
fn real_code(lab: &Lab) {
    let (rust, python) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../protocol/src"), python_tool("lib"));
    lab.sh(&format!(
        r#"mkdir -p code/c; cp -r '{rust}' code/rust; cp -r '{}'/python*/site-packages/mcp/client/auth code/python
        find code -name __pycache__ -prune -exec rm -r {{}} +; cp /usr/include/linux/swab.h /usr/include/linux/byteorder/* code/c
        echo '<p>log(0)</p><script>log(1); log(log(2), 3)</script><style>a {{ color: red }}</style>' >code/page.html
        printf 'log(\n  "a", // why\n  b);\ncatalog(1)\n' | tee code/a.js >code/b.ts
        echo '<?php FUNCTION loud() {{ f(); }} // a function' >code/c.php
        ctl copy code box:code"#,
        python.display()
    ));
}

#[test]
fn matches_and_rewrites_equal_those_of_ast_grep() {
    let (lab, oracle) = (Lab::default(), python_tool("bin/ast-grep").display().to_string());
    real_code(&lab);
    for (pattern, language) in [
        ("$A.map_err($B)", ""),
        ("Err($E)", "rust"),
        ("impl $T for $U { $$$ }", "rust"),
        ("if $C { $$$ } else { $$$ }", ""),
        ("self.$F", "python"),
        ("raise $E($$$ARGS)", ""),
        ("return $A;", "c"),
        ("log($$$ARGS)", ""),
        ("log($A)", "js"),
        ("function $F() { $$$ }", "php"),
        ("a { color: $C }", "css"),
    ] {
        let option =
            |flag| if language.is_empty() { String::new() } else { format!("{flag} {language}") };
        let found = lab
            .ctl(&format!("search 'ast:{pattern}' box:code --json {}", option("--language")))
            .ok()
            .json();
        let place =
            |value: &Value| value.as_str().unwrap().rsplit_once("code/").unwrap().1.to_owned();
        let describe = |one: &Value| {
            (place(&one["place"]), one["match"]["start"].as_u64(), one["match"]["end"].as_u64())
        };
        let mut ours: Vec<_> =
            found.iter().filter(|one| one["match"].is_object()).map(describe).collect();
        let expected = lab
            .run(&format!("{oracle} run -p '{pattern}' {} --json=stream code", option("-l")))
            .ok()
            .json();
        let bound = |one: &Value, end| one["range"]["byteOffset"][end].as_u64();
        let mut theirs: Vec<_> = expected
            .iter()
            .map(|one| (place(&one["file"]), bound(one, "start"), bound(one, "end")))
            .collect();
        ours.sort();
        theirs.sort();
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs, "{pattern}");
    }
    for (pattern, new) in [
        ("$A.map_err($B)", "or($A,\n    $B)"),
        ("log($$$ARGS)", "say($$$ARGS)"),
        ("raise $E", "fail($E)"),
    ] {
        lab.ctl(&format!("search 'ast:{pattern}' --replace '{new}' box:code"))
            .ok()
            .says("--write makes these changes");
        lab.ctl(&format!("search 'ast:{pattern}' --replace '{new}' --write box:code")).ok();
        lab.sh(&format!("{oracle} run -p '{pattern}' -r '{new}' -U code; rm -rf ours; ctl copy box:code ours; diff -r code ours"));
    }
    lab.ctl("undo box:code/a.js last").ok();
    lab.ctl("search 'ast:log($$$)' box:code -l").ok().says("box:code/a.js");
    assert_same_tree(&lab.work.join("ours/c"), &lab.remote.path("code/c"));
}

#[test]
fn results_look_like_those_of_any_search() {
    let lab = Lab::default();
    lab.remote.sh(r"printf 'one\nf(f(1),\n  2)\nfour\nfive\nsix\nf(3)' >a.py; cp a.py script");
    assert_eq!(
        lab.sh("ctl search 'ast:f($$$)' box:"),
        "box:a.py:2:f(f(1),\nbox:a.py:3:  2)\nbox:a.py:7:f(3)\n"
    );
    assert_eq!(
        lab.sh("ctl --at box search 'ast:f($$$)' -A 1 a.py"),
        "a.py:2:f(f(1),\na.py:3:  2)\na.py-4-four\n--\na.py:7:f(3)\n"
    );
    assert_eq!(lab.sh("ctl search 'ast:f($$$)' -c box:script --language python"), "box:script:3\n");
    lab.ctl("search 'ast:f($A)' box: --limit 1").ok().says("cut after 1 result");
    lab.ctl("search 'ast:g($A)' box:").exits(1);
    lab.ctl("search 'ast:f($A)' box:script").exits(1).says("names no language");
    lab.remote.sh(r"echo 'int n() { return 1 + free(p); }' >c.c; printf 'package p\nfunc n() { os.Exit(1) }' >g.go");
    lab.ctl("search 'ast:free($A)' box:").exits(1).says("selector call_expression");
    lab.ctl("search 'ast:x = free($A);' --selector call_expression box:").ok().says("c.c:1");
    lab.ctl("search 'ast:x = os.Exit($A);' --selector call_expression box:").ok().says("g.go:2");
    lab.ctl("search 'ast:f($$$A)' -r 'g($A)' --write box:")
        .refuses("invalid-input")
        .says("no variable $A");
    lab.ctl("search 'ast:' box:").refuses("invalid-input");
    lab.ctl("search 'ast:f($A)' -i box:").refuses("invalid-input");
    lab.ctl("search 'ast:f($A)' --language cobol box:").refuses("unsupported").says("python");
    lab.ctl("search 'ast:f($A)' -r 'g($B)' --write box:")
        .refuses("invalid-input")
        .says("no variable $B");
    lab.ctl(&format!("search 'ast:{}x{}' box:", "(".repeat(9000), ")".repeat(9000)))
        .refuses("too-large");

    let deep = format!("{}x{}", "[".repeat(20_000), "]".repeat(20_000));
    std::fs::write(lab.remote.path("deep.js"), format!("f({deep} == {deep})")).unwrap();
    lab.remote.sh("yes 'f(1 == 1)' | head -c 9000000 >large.js");
    lab.ctl("search 'ast:f($A == $A)' box:")
        .exits(1)
        .says("deep.js: its syntax nests over")
        .says("large.js: it has over 8 MiB");
}

#[test]
fn files_are_taken_as_people_save_them() {
    let lab = Lab::default();
    lab.remote.sh(
        r#"mkdir all; printf '\357\273\277f(1)\r\n# caf\351\r\nf(2)' >all/odd.py; printf 'f("caf\351")\n' >all/inside.py
        printf 'f(3)\n' | iconv -t UTF-16 >all/wide.py; printf 'f(4)\0' >all/video.ts"#,
    );
    let found = lab.ctl("--at box:all search 'ast:f($A)'").ok();
    assert_eq!(
        found.sorted_lines(),
        ["inside.py:1:f(\"caf\u{fffd}\")", "odd.py:1:f(1)", "odd.py:3:f(2)", "wide.py:1:f(3)"]
    );
    lab.ctl("search 'ast:f($A)' -r 'g(\n$A)' --write box:all")
        .exits(4)
        .says("it is UTF-16")
        .says("bytes that are not UTF-8");
    assert_eq!(
        std::fs::read(lab.remote.path("all/odd.py")).unwrap(),
        b"\xef\xbb\xbfg(\r\n1)\r\n# caf\xe9\r\ng(\r\n2)"
    );
    assert_eq!(std::fs::read(lab.remote.path("all/inside.py")).unwrap(), b"f(\"caf\xe9\")\n");
}

#[test]
fn only_files_with_the_tokens_cross_the_link() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::WAN);
    lab.remote.sh(r#"mkdir src; for n in 1 2 3; do { echo "rarely($n)"; head -c 200000 /dev/urandom | base64; } >src/$n.py; done; echo 'rare(4)' >src/4.py"#);
    lab.ctl("connect far").ok();
    let before = link.bytes();
    assert_eq!(lab.sh("ctl search 'ast:rare($A)' far:src"), "far:src/4.py:1:rare(4)\n");
    assert!(link.bytes() - before < 20_000);
    assert_eq!(link.round_trips(|| drop(lab.ctl("search 'ast:rare($A)' far:src").ok())), 1);
    assert_eq!(link.round_trips(|| drop(lab.ctl("outline far:src/4.py").ok())), 1);
}

#[test]
fn an_outline_has_definitions_and_their_lines() {
    let lab = Lab::default();
    lab.remote.sh(r"printf 'import os\r\nclass A(B):\r\n    def run(self):\r\n        pass\r\n\r\ndef main():\r\n    pass' >a.py; cp a.py script; : >a.css");
    let outline =
        "2-4         class A(B):\n3-4           def run(self):\n6-7         def main():\n";
    for command in ["outline box:a.py", "read ast:box:a.py", "outline box:script --language py"] {
        assert_eq!(lab.ctl(command).ok().stdout, outline);
    }
    let method = &lab.ctl("outline box:a.py --json").ok().json()[1];
    assert_eq!(
        (&method["name"], &method["parent"], &method["end_line"]),
        (&json!("run"), &json!("A"), &json!(4))
    );
    lab.remote.sh(r"printf 'char **a(void) { int x; }\nint b(void) {}\ntypedef struct { int x; } P;\ntypedef struct s { int y; } S;\n' | tee o.c >o.cpp");
    for file in ["o.c", "o.cpp"] {
        let found = lab.ctl(&format!("outline box:{file} --json")).ok().json();
        assert_eq!(
            found.iter().map(|one| one["name"].as_str().unwrap()).collect::<Vec<_>>(),
            ["a", "b", "P", "s", "y"]
        );
    }
    lab.ctl("outline box:script").refuses("unsupported").says("--language");
    lab.ctl("outline box:a.css").refuses("unsupported").says("no outlines of css");
    lab.ctl("outline box:none.rs").refuses("not-found");
}

#[test]
fn an_agent_replaces_through_a_structural_selection() {
    let lab = Lab::default();
    let mut agent = agent_in_app(
        &lab,
        Dialect::Current,
        "echo 'fn a() { b().unwrap(); }' | tee one.rs two.rs >../outside.rs",
    );
    agent.call("outline", json!({ "place": "one.rs" })).ok().says("1-1         fn a()");
    agent.call("outline", json!({ "place": "../outside.rs" })).refuses("protected");
    agent
        .call("search", json!({ "query": "ast:$A.unwrap()", "places": [".."] }))
        .refuses("protected");
    let found = agent
        .call("search", json!({ "query": "ast:$A.unwrap()" }))
        .ok()
        .says("2 matches in 2 files");
    lab.remote.sh("echo '// new' >>app/two.rs");
    let answer = agent.call("edit", json!({ "place": found.fact("selection"), "new": "$A?" }));
    assert_eq!(answer.fact("error"), &json!({ "code": "stale", "effect": "partial" }));
    assert_eq!(
        lab.remote.sh("cat app/*.rs"),
        "fn a() { b()?; }\nfn a() { b().unwrap(); }\n// new\n"
    );
}
