use longreach_lab::{Lab, ServerOptions, snapshot};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Protected,
    Asks(&'static str),
    Allowed,
}
use Verdict::*;

const OTHER: Verdict = Asks("other-repository");
const TRACKED: Verdict = Asks("tracked");
const OUTSIDE: Verdict = Asks("outside-git-project");

/// Checks each verdict with a dry run, so that nothing is lost if one is wrong.
#[track_caller]
fn check(lab: &Lab, workspace: &str, cases: &[(&str, Verdict)]) {
    for (path, verdict) in cases {
        let line =
            lab.ctl(&format!("--at box:{workspace} delete --dry-run --json {path}")).last_json();
        let is_right = match verdict {
            Protected => line["error"]["code"] == "protected",
            Asks(concern) => line["concern"] == *concern,
            Allowed => line["action"] == "delete" && line["concern"].is_null(),
        };
        assert!(is_right, "{path} from {workspace:?}: {line}");
    }
}

const PROJECT: &str = "
    git init -q work/app; cd work/app; mkdir -p src build staged unstaged sub/dir tmp/x tmp/kept src.old
    touch src/a file tmp/kept/f staged/f unstaged/f build/o src.old/a; echo build >.gitignore
    ln -s src tracked-link; ln -s src link; mkfifo fifo
    git add src file tmp/kept tracked-link unstaged; git commit -qm start; git add staged; git rm -qr --cached unstaged
    git init -q vendor/lib; git init -q --bare mirrors/bare.git; mkdir vendor/lib/dir vendor/lib/own; touch vendor/lib/own/f
    git -C vendor/lib add own; git worktree add -q ../linked; cd
    mkdir -p plain/dir plain/temp/x tmp/x .temp/x $TMPDIR/x; touch plain/file; ln -s plain link; ln -s work/app current
    git init -q $TMPDIR/repo";

#[test]
fn the_decision_table_holds_in_a_git_project() {
    let lab = Lab::default();
    lab.remote.sh(PROJECT);
    let temp = |rest: &str| format!("{}{rest}", lab.remote.temp.display());
    check(
        &lab,
        "work/app/sub",
        &[
            ("/", Protected),
            ("/proc", Protected),
            ("'~'", Protected),
            ("'~/..'", Protected),
            ("'~/work'", Protected),
            ("..", Protected),
            ("'~/current/.git'", Protected),
            ("../.git/config", Protected),
            ("../.git/refs", Protected),
            ("../vendor", OTHER),
            ("../vendor/lib/.git", OTHER),
            ("../vendor/lib/.git/config", OTHER),
            ("../mirrors", OTHER),
            ("../mirrors/bare.git/HEAD", OTHER),
            (&temp("/repo"), OTHER),
            ("../file", Allowed),
            ("../src/a", Allowed),
            ("../fifo", Allowed),
            ("'~/plain/file'", Allowed),
            ("../src", TRACKED),
            ("../staged", TRACKED),
            ("../unstaged", TRACKED),
            ("../tracked-link", TRACKED),
            ("../tmp/kept", TRACKED),
            ("../vendor/lib/own", TRACKED),
            (&temp("/x"), Allowed),
            ("'~/tmp/x'", Allowed),
            ("'~/.temp/x'", Allowed),
            ("../tmp/x", Allowed),
            ("../build", Allowed),
            ("../src.old", Allowed),
            ("dir", Allowed),
            ("../link", Allowed),
            ("../vendor/lib/dir", Allowed),
            ("'~/tmp'", OUTSIDE),
            ("'~/plain'", OUTSIDE),
            ("'~/link'", OUTSIDE),
        ],
    );
    lab.remote.sh("rm -rf $TMPDIR/repo");
    check(&lab, "work/app", &[(&temp(""), OUTSIDE)]);
    // A linked worktree's control paths are elsewhere, and a workspace may be a link.
    check(
        &lab,
        "work/linked",
        &[
            (".git", Protected),
            ("../app/.git/config", Protected),
            ("../app", Protected),
            ("src", TRACKED),
        ],
    );
    check(&lab, "current", &[("'~/current'", Protected), (".", Protected), ("build", Allowed)]);
}

#[test]
fn the_project_depends_on_the_workspace() {
    let lab = Lab::default();
    lab.remote.sh(PROJECT);
    check(
        &lab,
        "plain",
        &[
            ("../plain", Protected),
            ("dir", OUTSIDE),
            ("temp/x", Allowed),
            ("../work/app/build", OUTSIDE),
        ],
    );
    let from_home = [
        ("work/app", Protected),
        ("work/app/.git", Protected),
        ("work/app/src", TRACKED),
        ("work/app/build", Allowed),
        ("work", OTHER),
        ("plain/dir", OUTSIDE),
    ];
    check(&lab, "", &from_home);
    // A repository of dotfiles is no project.
    lab.remote.sh("git init -q");
    check(&lab, "", &from_home);
    check(&lab, "", &[(".git", OTHER)]);
    check(&lab, "plain", &[("dir", OUTSIDE)]);

    // A temporary root grants nothing inside a project that it holds.
    lab.remote.sh("mkdir -p $TMPDIR/project/dir");
    check(
        &lab,
        &format!("{}/project", lab.remote.temp.display()),
        &[("dir", OUTSIDE), ("../x", Allowed)],
    );
    lab.remote.sh("echo garbage >work/app/.git/index");
    check(
        &lab,
        "work/app",
        &[("build", Asks("git-check-failed")), ("file", Allowed), (".git/index", Protected)],
    );
}

#[test]
fn deletion_json_adjusts_the_temporary_roots() {
    let lab = Lab::default();
    lab.remote.sh("mkdir -p .pi/agent/pi-agent-ide app/.pi/pi-agent-ide app/out/x cache/x tmp/x data/x; touch file; ln -s ../data app/tmp");
    let set = |directory: &str, mode: &str, path: &str| {
        let text = format!(
            r#"\357\273\277{{"temporaryDirectories":\r\n{{"mode": "{mode}", "paths": ["{path}"]}}}}"#
        );
        lab.remote.sh(&format!("printf '{text}' >{directory}/pi-agent-ide/deletion.json"));
    };
    set(".pi/agent", "extend", "cache");
    check(
        &lab,
        "app",
        &[("../cache/x", Allowed), ("../tmp/x", Allowed), ("out/x", OUTSIDE), ("tmp/x", OUTSIDE)],
    );
    set("app/.pi", "replace", "out");
    check(
        &lab,
        "app",
        &[("../cache/x", OUTSIDE), ("../tmp/x", OUTSIDE), ("out/x", Allowed), ("out", OUTSIDE)],
    );
    set("app/.pi", "extend", "~");
    check(&lab, "app", &[("../data/x", OUTSIDE)]);

    for outside in ["../data", "tmp"] {
        set("app/.pi", "extend", outside);
        check(&lab, "app", &[("../data/x", Allowed)]);
        lab.remote.sh("cd app; git init -q; git add .pi");
        lab.ctl("--at box:app delete ../data/x")
            .refuses("invalid-config")
            .says("outside its project");
        lab.remote.sh("rm -rf app/.git");
    }
    set(".pi/agent", "merge", "cache");
    lab.ctl("delete box:file --yes").refuses("invalid-config").says("deletion.json").says("merge");
    assert!(lab.remote.has("file") && lab.remote.has("data/x"));
}

#[test]
fn exactly_what_was_named_goes() {
    let lab = Lab::default();
    lab.remote.sh(&format!("{}\nmkdir -p tmp keep; echo x >keep/f; tree tmp/tree; ln -s ../../keep tmp/tree/out; ln -s ../keep tmp/link", crate::AWKWARD_TREE));
    let run = lab.ctl("delete box:tmp/link/ box:tmp/tree/numbers box:tmp/tree box:tmp/tree").ok();
    assert!(
        run.stdout.starts_with(
            "deleted box:tmp/link/ (symlink)\ndeleted box:tmp/tree (directory with 25 entries"
        ),
        "{run}"
    );
    assert_eq!(lab.remote.sh("find tmp keep"), "tmp\nkeep\nkeep/f\n");

    lab.remote.sh("ln -s ../keep tmp/link");
    lab.ctl("delete box:keep/f/").refuses("wrong-kind");
    for temp in ["", "."] {
        lab.run(&format!("TMPDIR={temp} ctl delete --dry-run --json /usr/include"))
            .ok()
            .says("outside-git-project");
    }
    lab.ctl("delete --yes box:tmp/link/.").refuses("invalid-input");
    lab.sh(
        "mkdir -p $TMPDIR/local/x; ctl delete $TMPDIR/local box:tmp/link; test ! -e $TMPDIR/local",
    );
}

#[test]
fn one_bad_place_stops_them_all() {
    let prepare = "mkdir -p t/tree/mount kept; touch kept/f; mount --bind kept t/tree/mount; mkdir -p t/theirs/root; touch t/theirs/root/f; chown 60123 t t/tree t/theirs";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.remote.sh("touch t/file t/theirs/mine");
    lab.sh("touch local");
    let before = snapshot(&lab.remote.path("t"));
    for (path, code) in [
        ("tree", "protected"),
        ("tree/mount", "protected"),
        ("missing", "not-found"),
        ("theirs", "permission-denied"),
        ("theirs/root/f", "permission-denied"),
    ] {
        lab.ctl(&format!("delete --yes local box:t/file box:t/{path}"))
            .refuses(code)
            .says(&format!("box:t/{path}"));
        assert!(
            snapshot(&lab.remote.path("t")) == before && lab.work.join("local").exists(),
            "{path}"
        );
    }
}
