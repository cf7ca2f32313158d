use std::collections::BTreeSet;
use std::mem::DropGuard;

use longreach_lab::{Lab, wait_until};
use serde_json::json;

const CORPUS: &str = r#"
    git init -q c; cd c; mkdir -p src/deep build .hidden logs
    printf 'build/\n*.log\n!keep.log\n' >.gitignore; echo by-ignore >.ignore; echo by-rgignore >.rgignore
    for file in build/out .hidden/h .dotfile logs/a.log logs/keep.log by-ignore by-rgignore src/deep/x.rs; do echo "needle in $file" >$file; done
    printf 'Needle one\nhay\nhay\nneedles two\nhay\nhay\nhay\nhay\na.b(c) needle\nNEEDLE, no newline' >src/a.c
    printf 'crlf needle\r\nlatin \351 needle\r\n' >src/dos.txt; printf '\357\273\277needle after a mark\n' >src/bom.txt
    printf '\377\376n\0e\0e\0d\0l\0e\0\n\0' >src/utf16.txt; printf 'needle\0binary\n' >src/blob.bin
    { seq 60000 | sed 's/$/ needle/'; head -c 700000 /dev/zero | tr '\0' x; echo needle; } >src/large.txt
    ln -s src/a.c link; mkfifo fifo; printf 'ÉCOLE\nécole\n' >src/accents.txt
"#;

#[test]
fn lines_are_those_of_ripgrep() {
    let lab = Lab::default();
    lab.run("rg --version").ok().says("ripgrep 15.");
    lab.remote.sh(CORPUS);
    let same = [
        "-i NEEDLE",
        "-s needle",
        "-w needle",
        "-l needle",
        "-c needle",
        "-0 -l needle",
        "-0 Needle",
        "needle --hidden",
        "needle --no-ignore",
        "needle -g '*.c'",
        "needle -g '*.log'",
        "needle -g '!src/**'",
        "needle src -g 'src/deep/*'",
        "needle src/a.c logs/a.log ./logs",
        "needle link",
        "needle -C 1 src/a.c",
        "needle -A 2 -B 3 src/a.c",
        "-e '^needle'",
        "-e 'needle$'",
        "-e 'two$' -e '^crlf'",
        "-e 'école'",
        r"-e '^\wcole'",
        r"-e '^\W'",
        r"-e 'latin [\w\W] n'",
        "-e '(?-u:\\xE9)'",
        "-F 'a.b(c)'",
        "-c needle src/blob.bin",
        "absent",
    ];
    let different = [
        ("needle", "-F needle"),
        ("Needle", "-F Needle"),
        ("'a.b(c)'", "-F 'a.b(c)'"),
        ("'regex:n\\w+s'", "'n\\w+s'"),
        ("files:", "--files"),
        ("'files:*.txt'", "--files -g '*.txt'"),
        ("''", "''"),
    ];
    for (ours, theirs) in same.into_iter().map(|flags| (flags, flags)).chain(different) {
        let expected = lab.run(&format!("cd {}/c; rg -SnH {theirs}", lab.remote.home.display()));
        let found = lab.ctl(&format!("--at box:c search {ours}")).exits(expected.status);
        let lines = |bytes: &[u8]| {
            let mut lines: Vec<_> =
                bytes.split(|byte| matches!(byte, b'\n' | 0)).map(<[u8]>::to_vec).collect();
            lines.sort_unstable();
            lines
        };
        assert!(lines(&found.bytes) == lines(&expected.bytes), "{found}\n{expected}");
    }
    // A file's lines stay together and in order, however many there are.
    let all = lab.ctl("--at box:c search needle").ok().stdout;
    let mut files: Vec<_> = all.lines().map(|line| line.split(':').next().unwrap()).collect();
    files.dedup();
    assert_eq!(files.iter().filter(|file| **file == "src/large.txt").count(), 1);
}

#[test]
fn boolean_queries_hold_per_line() {
    let lab = Lab::default();
    lab.remote.sh(r#"printf 'a b\na c\na b d\nb c\n\nA B\nx IS NOT NULL\n"match"' >f"#);
    for (query, expected) in [
        (r#""a" AND ("b" OR "c") NOT "d""#, "1 2 6 8"),
        (r#""A" AND "b""#, "6"),
        ("bool:b c", "4"),
        (r#"NOT "a""#, "4 5 7"),
        (r#"NOT "a" OR "d""#, "3 4 5 7"),
        ("IS NOT NULL", "7"),
        (r#""match""#, "8"),
    ] {
        let numbers: Vec<_> = lab
            .ctl(&format!("search --json '{query}' box:f"))
            .ok()
            .json()
            .iter()
            .map(|line| line["line"].to_string())
            .collect();
        assert_eq!(numbers.join(" "), expected, "{query}");
    }
    assert_eq!(
        lab.ctl("search -w -A 1 'bool:a AND c' box:f").ok().stdout,
        "box:f:2:a c\nbox:f-3-a b d\n"
    );
}

#[test]
fn names_are_found_by_glob_or_ranked_by_likeness() {
    let lab = Lab::default();
    lab.remote.sh("mkdir -p p/src/main p/docs; cd p; touch src/main.rs src/main/other.rs docs/domain-rules.md README.md");
    assert_eq!(
        lab.ctl("search files:mainrs box:p").ok().stdout.lines().next(),
        Some("box:p/src/main.rs")
    );
    assert_eq!(lab.ctl("search 'files:src/*.rs' box:p").ok().stdout, "box:p/src/main.rs\n");
    assert_eq!(lab.ctl("search 'files:readme.*' box:p").ok().stdout, "box:p/README.md\n");
    assert_eq!(
        lab.ctl("search files: box:p --include '*.rs' --exclude main/").ok().stdout,
        "box:p/src/main.rs\n"
    );
    assert_eq!(
        lab.ctl("search files:./src/main.rs box:p").ok().stdout.lines().next(),
        Some("box:p/src/main.rs")
    );
    assert_eq!(lab.ctl("search 'files:src/*' box:p").ok().stdout, "box:p/src/main.rs\n");
    lab.ctl("search 'files:!*.rs' box:p").refuses("invalid-input");
    lab.ctl("search -c 'files:*.rs' box:p").refuses("invalid-input").says("no lines to count");
    lab.ctl("search files:zzz box:p").exits(1);
    lab.terminal("search files:zzz box:p")
        .finish()
        .says("searched 4 files, leaving out hidden files");
}

#[test]
fn a_long_listing_has_each_name_once_and_its_roots_in_order() {
    let lab = Lab::default();
    // The deep paths have more in common than an event can keep, and a few of them fill a message.
    lab.remote.sh(
        r#"touch first second last; long=$(printf %0250d 0); mkdir -p p/$long/$long/$long/$long/$long
        for directory in p p/$long p/$long/$long/$long/$long/$long; do (
            cd $directory; seq 3000 | sed 's/$/.h/' | xargs touch; seq 10 99 | xargs mkdir -m 0
        ) done"#,
    );
    let found = lab.remote.sh("find p -perm 0 -prune -o -type f -print | sed s/^/box:/");
    let expected = BTreeSet::from_iter(found.lines());
    assert_eq!(expected.len(), 9000);
    for query in ["files:", "'files:*.h'", "files:h"] {
        let run = lab.ctl(&format!("search {query} box:p")).ok();
        assert_eq!(run.stdout.lines().count(), expected.len(), "{query}");
        assert!(run.stdout.lines().collect::<BTreeSet<_>>() == expected, "{query}");
        assert_eq!(run.stderr.lines().count(), 270, "{query}");

        let run = lab.ctl(&format!("search {query} box:p --limit 700")).ok().says("cut after 700");
        assert_eq!(run.stdout.lines().filter(|line| expected.contains(line)).count(), 700);
    }
    let listed = lab.ctl("search files: box:first box:second box:p box:last").ok().stdout;
    assert!(listed.starts_with("box:first\nbox:second\n") && listed.ends_with("\nbox:last\n"));
    lab.remote.sh("chmod -R u+rwx p");
}

#[test]
fn names_do_not_wait_for_a_walk_that_is_stuck() {
    let lab = Lab::default();
    // One thread waits to read these rules, and another finds the files.
    lab.remote.sh("mkdir -p p/stuck; cd p; seq 20 | xargs touch; mkfifo stuck/.ignore");
    std::thread::scope(|scope| {
        let search = scope.spawn(|| lab.run("ctl search files: box:p >found"));
        let release = DropGuard::new((), |()| _ = lab.remote.sh(": >p/stuck/.ignore"));
        wait_until("all have come", || lab.run("wc -l <found").stdout == "20\n");
        assert!(!search.is_finished());
        drop(release);
        search.join().unwrap().ok();
    });
}

#[test]
fn a_cut_is_always_stated_and_spans_machines() {
    let lab = Lab::default();
    lab.remote.sh("seq 3 | sed s/^/hit/ >f");
    lab.sh("seq 3 | sed s/^/hit/ >f");
    for (limit, lines, is_cut) in [(2, 2, true), (3, 3, true), (4, 4, true), (6, 6, false)] {
        let run = lab.ctl(&format!("search hit box:f f --limit {limit}")).ok();
        assert_eq!(
            (run.stdout.lines().count(), run.stderr.contains("cut after")),
            (lines, is_cut),
            "{run}"
        );
    }
    let lines = lab.ctl("search it1 box:f f --limit 1 --json").ok().json();
    let place = format!("ssh://box{}/f", lab.remote.home.display());
    assert_eq!(
        lines,
        [
            json!({"place": place, "line": 1, "text": "hit1", "spans": [[1, 4]]}),
            json!({"cut": {"limit": 1}})
        ]
    );
}

#[test]
fn bad_input_fails_and_an_unreadable_file_is_a_note() {
    let lab = Lab::default();
    lab.remote.sh("mkdir -p d/closed; echo hit >d/open; echo hit >d/secret; chmod 0 d/secret d/closed; printf 'hit\\0' >binary");
    lab.ctl("search 'regex:a(' box:d")
        .refuses("invalid-input")
        .says("    a(\n")
        .says("unclosed group");
    lab.ctl("search 'a\nb' box:d").refuses("invalid-input").says("cannot span lines");
    lab.ctl("search hit box:d -g '[a'").refuses("invalid-input");
    lab.ctl("search 'bool:a AND' box:d").refuses("invalid-input");
    assert_eq!(
        lab.ctl("search hit box:d box:missing").refuses("not-found").says("box:missing").stdout,
        ""
    );
    let run = lab
        .ctl("search hit box:d")
        .ok()
        .says("note: box:d/secret: cannot read")
        .says("note: box:d/closed: cannot read");
    assert_eq!(run.stdout, "box:d/open:1:hit\n");
    assert_eq!(lab.ctl("search hit box:binary").ok().says("is binary").stdout, "");
}

#[test]
fn suggestions_reach_a_person_and_never_a_pipe() {
    let lab = Lab::default();
    lab.remote.sh("mkdir d; echo 'alpha beta' >d/f");
    for (query, reading) in [
        ("beta AND alpha", "as a Boolean query"),
        ("al.*ta", "as a regex"),
        ("gamma(alpha", "as any of its words"),
    ] {
        let shown = lab
            .terminal(&format!("search '{query}' box:d -g '!x'"))
            .finish()
            .exits(1)
            .says(reading)
            .says("1:alpha beta");
        shown.says("searched 1 file under -g '!x', leaving out binary files, hidden files");
        let piped = lab.ctl(&format!("search '{query}' box:d")).exits(1);
        assert_eq!(
            (&*piped.stdout, piped.stderr.contains("regex:")),
            ("", reading == "as a regex")
        );
    }
}

#[test]
fn a_terminal_gets_a_window_and_no_control_characters() {
    let lab = Lab::default();
    lab.remote.sh(r"x() { head -c 500000 /dev/zero | tr '\0' x; }; { x; printf '\033[2Jneedle'; x; echo; } >f");
    let shown = lab
        .terminal("search needle box:f")
        .finish()
        .ok()
        .says(r"\u{1b}[2Jneedlexxx")
        .says("bytes]");
    assert!(shown.stdout.len() < 600 && !shown.stdout.contains('\x1b'), "{shown}");
    assert_eq!(lab.ctl("search needle box:f").ok().bytes.len(), "box:f:1:\n".len() + 1_000_010);
}

#[test]
fn the_search_stops_when_its_reader_goes_away() {
    let lab = Lab::default();
    let link = lab.link("near", &lab.remote, longreach_lab::Shape::GIGABIT);
    lab.remote.sh("mkdir d; head -c 10000000 /dev/urandom | base64 >d/0; for n in $(seq 2000); do ln d/0 d/$n; done");
    let helper = lab.helper_pid("near");
    let run = lab.run("{ ctl search '' near:d; echo $? >status; } | head -n 1; cat status").ok();
    assert_eq!((run.stdout.lines().nth(1), &*run.stderr), (Some("0"), ""));
    // An emulator has a thread of its own.
    let idle = if longreach_lab::other_cpu().is_some() { "2\n" } else { "1\n" };
    wait_until("the search has stopped", || {
        lab.sh(&format!("ls /proc/{helper}/task | wc -l")) == idle
    });
    assert!(link.bytes() < 20_000_000);
}
