use longreach_lab::{Lab, snapshot};
use serde_json::json;

const BEFORE: &str = r#"
    git init -q r; cd r; mkdir -p dir/gone old
    seq 40 >lines; seq 100 140 >old/moved; seq 200 240 >same; seq 300 340 >source; echo x | tee dir/gone/f script kind 'with space' >"$(printf 'caf\351\t"')"
    printf 'a\r\nb\r\n' >crlf; printf 'a\nb' >open-end; : >was-empty; ln -s lines link; git add .; git commit -qm start"#;

const CHANGES: &str = r#"
    cd r; sed -i 's/^3$/three/; /^20$/d; $a end' lines; git mv old/moved 'new name'; rmdir old; sed -i s/120/x/ 'new name'; git mv same dir/same
    cp source copy; echo more | tee -a source 'with space' >>"$(printf 'caf\351\t"')"; rm -r dir/gone was-empty kind; ln -s script kind; chmod +x script
    printf 'a\r\nc\r\nd\r\n' >crlf; printf 'a\nb\n' >open-end; ln -sf crlf link; mkdir -p a/b; echo new >a/b/new; chmod +x a/b/new; : >empty; git add -A"#;

/// What Git would commit, and whether any directory is empty.
const TREE: &str = "git add -A; git write-tree; find . -name .git -prune -o -type d -empty -print";

#[test]
fn what_git_writes_gives_gits_tree() {
    let lab = Lab::default();
    lab.sh(BEFORE);
    lab.sh(CHANGES);
    let expected = lab.sh(&format!("cd r; {TREE}"));
    for diff in [
        "diff HEAD",
        "diff HEAD -C",
        "diff HEAD --no-renames --no-prefix",
        "diff HEAD -U0",
        "-c diff.mnemonicPrefix -c core.quotePath=false diff HEAD -U9",
    ] {
        lab.remote.sh(&format!("rm -rf r; {BEFORE}"));
        let before = snapshot(&lab.remote.path("r"));
        lab.run(&format!("git -C r {diff} | tee patch | ctl patch box:r --dry-run"))
            .ok()
            .says("+three");
        assert_eq!(snapshot(&lab.remote.path("r")), before);
        lab.ctl("patch box:r <patch").ok().says("changed box:r/lines; +2 -2");
        assert_eq!(lab.remote.sh(&format!("cd r; {TREE}")), expected, "{diff}");
    }
    // A rename is taken back at both of its paths.
    lab.ctl("undo 'box:r/new name' last").ok();
    assert_eq!(
        lab.remote.sh("cd r; seq 100 140 | cmp - old/moved; ls | grep -c new || true"),
        "0\n"
    );
}

#[test]
fn what_diff_writes_applies_where_the_lines_now_are() {
    let lab = Lab::default();
    lab.sh("mkdir -p old/d; seq 30 >old/d/f; echo x >old/gone; cp -r old new; rm new/gone; echo y >new/added; sed -i 's/^15$/fifteen/' new/d/f");
    for (diff, listing) in [
        ("diff -ruN old new", "added\nd\n"),
        (
            "cp old/d/f f.orig; mkdir -p d; cp new/d/f d; diff -u f.orig d/f | sed s,f.orig,d/f.orig,",
            "d\ngone\n",
        ),
        ("diff -ruN old new | sed 's/$/\\r/'", "added\nd\n"),
    ] {
        for (ending, mark) in [("", ""), ("\\r", "\\357\\273\\277")] {
            let text = |lines: &str| {
                format!("printf '{mark}'; {{ echo moved; {lines}; }} | sed 's/$/{ending}/'")
            };
            lab.remote.sh(&format!(
                "rm -rf p; mkdir -p p/d; echo x >p/gone; ({}) >p/d/f",
                text("seq 30")
            ));
            lab.sh(&format!("{{ {diff}; }} | ctl patch box:p"));
            assert_eq!(
                lab.remote.sh(&format!(
                    "({}) | cmp - p/d/f; ls p",
                    text("seq 14; echo fifteen; seq 16 30")
                )),
                listing,
                "{diff}"
            );
        }
    }
}

#[test]
fn one_file_that_does_not_fit_stops_them_all() {
    let lab = Lab::default();
    lab.remote.sh("mkdir p outside; cd p; echo 1 | tee a b exists >read-only; chmod 444 read-only; echo 1 >../outside/f; ln -s ../outside out; ln -s ../outside/f f; git init -q");
    let before = snapshot(&lab.remote.home.join("p"));
    let change =
        |name: &str, old: &str| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+2\n");
    let patch = |second: &str, flags: &str| {
        lab.write(
            "work/patch",
            change("a", "1") + "--- /dev/null\n+++ b/new/dir/f\n@@ -0,0 +1 @@\n+x\n" + second,
        );
        lab.ctl(&format!("patch box:p {flags} <patch"))
    };
    for (second, code) in [
        (change("b", "other"), "stale"),
        (change("missing", "1"), "not-found"),
        (change("read-only", "1"), "permission-denied"),
        ("--- /dev/null\n+++ b/exists\n@@ -0,0 +1 @@\n+x\n".into(), "already-exists"),
        ("diff --git a/b b/b\ndeleted file mode 100644\n".into(), "stale"),
        (change("../outside/f", "1"), "invalid-input"),
        (change("out/f", "1"), "invalid-input"),
        (change("f", "1"), "invalid-input"),
        (change(".git/config", "1"), "invalid-input"),
        ("Binary files a/x and b/x differ\n".into(), "unsupported"),
    ] {
        patch(&second, "").refuses(code);
        assert_eq!(snapshot(&lab.remote.home.join("p")), before, "{second}");
    }
    patch(&change("b", "other"), "")
        .says("did not change box:p/a")
        .says("box:p/b: hunk 1, for line 1, does not fit");
    let lines = patch(&change("b", "other"), "--json").json();
    assert_eq!(lines.iter().filter(|line| line["effect"] == "not-applied").count(), 3);
    assert_eq!(
        lines.iter().filter_map(|line| line["failure"]["code"].as_str()).collect::<Vec<_>>(),
        ["stale"]
    );

    assert!(patch("", "--json").ok().json().iter().all(|line| line["effect"] == json!("applied")));
    patch("", "").refuses("stale").says("applied already");
}

#[test]
fn series_swaps_and_changes_of_kind_give_gits_tree() {
    let lab = Lab::default();
    let start = "rm -rf r; git init -q r; cd r; mkdir real d; seq 100 >a; seq 200 300 >b; echo x | tee real/f d/f >file; ln -s real link; git add .; git commit -qm start; git tag start";
    for (changes, diff) in [
        (
            "rm link file; mkdir link file; echo y | tee link/n >file/n; rm -r d; echo z >d",
            "diff HEAD",
        ),
        ("mv a t; mkdir a; mv t a/a", "diff HEAD"),
        ("mv a t; mv b a; mv t b", "diff -B -M HEAD"),
        ("mv b c; mv a b", "diff -B -M HEAD"),
        (
            "echo more >>a; chmod +x a; next; cp a copy; next; mv a c; next; mv c e; next",
            "format-patch -C -C --stdout start",
        ),
    ] {
        lab.remote.sh(start);
        let expected = lab.sh(&format!("next() {{ git add -A; git commit -qm next; }}; {start}; {changes}; {TREE}; git {diff} >../patch"));
        lab.ctl("patch box:r --yes <patch").ok();
        assert_eq!(lab.remote.sh(&format!("cd r; {TREE}")), expected, "{changes}");
    }
    // The series was one rename, which cannot be taken back once its old path is in use again.
    lab.sh("echo new | ctl write box:r/a");
    lab.ctl("undo box:r/e last").refuses("stale");
    lab.run("mkdir -p x y; echo 1 >x/f; echo 2 | tee y/f >y/g; ctl copy x box:x; diff -ru x y | ctl patch box:x").ok().says("Only in y: g");
}

#[test]
fn a_rename_that_was_cut_short_and_finished_is_undone_as_one() {
    let lab = Lab::default();
    lab.remote.sh("seq 9 >old");
    lab.write("work/diff", "diff --git a/old b/new\nrename from old\nrename to new\n");
    // No check sees that the old name cannot go, so the patch fails between its two steps.
    let old = lab.remote.home.join("old").display().to_string();
    let cut_short =
        lab.run(&format!("chattr +i {old}; trap 'chattr -i {old}' EXIT; ctl patch box: <diff"));
    cut_short.exits(4).says("effect: partial");
    lab.ctl("patch box: <diff").ok();
    assert_eq!(lab.remote.sh("ls"), "new\n");
    lab.ctl("undo box:new last").ok();
    assert_eq!(lab.remote.sh("ls; seq 9 | cmp - old"), "old\n");
}
