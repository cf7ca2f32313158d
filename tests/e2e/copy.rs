use longreach_lab::{Lab, ServerOptions, Shape, assert_same_tree, snapshot};
use serde_json::json;

use crate::{AWKWARD_TREE, OTHER_MACHINE};

fn files(lab: &Lab, directory: &str) -> String {
    lab.remote
        .sh(&format!("cd {directory}; echo $(find . -mindepth 1 -printf '%P\\n' | LC_ALL=C sort)"))
        .trim()
        .to_owned()
}

#[test]
fn a_tree_is_the_same_up_across_within_and_back() {
    let lab = Lab::default();
    let other =
        lab.server("other", &ServerOptions { prepare: OTHER_MACHINE, ..Default::default() });
    lab.sh(&format!("{AWKWARD_TREE}\ntree original"));
    for round in ["copied 15 files", "copied nothing"] {
        for (arguments, result) in [
            ("original box:new/parents/up", lab.remote.path("new/parents/up")),
            ("box:new/parents/up/ other:across", other.path("across")),
            ("other:across other:within", other.path("within")),
            ("other:within back", lab.work.join("back")),
            ("back local", lab.work.join("local")),
        ] {
            lab.ctl(&format!("copy {arguments}")).ok().says(round);
            assert_same_tree(&lab.work.join("original"), &result);
        }
    }
    assert_eq!(lab.remote.litter() + &other.litter(), "");
}

#[test]
fn the_spelling_of_the_destination_decides_the_resulting_path() {
    let lab = Lab::default();
    lab.sh("mkdir -p d; touch d/f a b");
    for (arguments, expected) in [
        ("d box:t/x", "x x/f"),
        ("d/ box:t/x", "x x/f"),
        ("d box:t/x/", "x x/d x/d/f"),
        ("d box:t/.", "d d/f"),
        ("a box:t/x", "x"),
        ("a b box:t/x", "x x/a x/b"),
        ("d/. box:t/", "d d/f"),
        ("--at box:t local:a .", "a"),
        ("--at box:t local:a box:", "a"),
        ("'[ab]' box:t/x", "x x/a x/b"),
        ("'a*' box:t/x", "x x/a"),
        ("'**/f' box:t", "f"),
    ] {
        lab.remote.sh("rm -rf t; mkdir t");
        lab.ctl(&format!("copy {arguments}")).ok();
        assert_eq!(files(&lab, "t"), expected, "{arguments}");
    }
    lab.sh("ctl copy a 'box:~'; ctl copy box:a b box:both");
    assert_eq!(files(&lab, "both"), "a b");
}

#[test]
fn a_glob_is_expanded_where_the_source_is_and_only_if_nothing_has_that_name() {
    let lab = Lab::default();
    lab.remote.sh("mkdir 'w[1]'; cd 'w[1]'; touch a.log b.log .hidden.log '[id].tsx' i.tsx");
    lab.sh("ctl --at 'box:w[1]' copy '*.log' '[id].tsx' local:got");
    assert_eq!(lab.sh("LC_ALL=C ls -A got"), "[id].tsx\na.log\nb.log\n");
    lab.ctl("copy 'box:*.none' got").refuses("not-found").says("box:*.none");
    lab.ctl("move 'box:w*' got").refuses("not-found");
    lab.ctl("delete 'box:w*'").refuses("not-found");
}

#[test]
fn a_merge_goes_by_content_and_keeps_what_only_the_destination_has() {
    let lab = Lab::default();
    lab.sh("mkdir -p d/ro; cd d; echo one >ro/f; echo same >touched; ln -s old link; chmod 555 ro; ctl copy . box:d");
    lab.remote.sh("touch d/extra; ln d/ro/f other-name; chmod 700 d");
    lab.sh("cd d; cp -p ro/f ../was; echo two >ro/f; touch -r ../was ro/f; chmod 600 touched; touch -d 2001-01-01 touched; ln -sfn new link; mkdir ro/new");

    let before = snapshot(&lab.remote.path("d"));
    let planned = lab.ctl("copy d box:d --dry-run").ok();
    assert_eq!(
        planned.stdout.lines().take(4).collect::<Vec<_>>(),
        [
            "would replace box:d/link",
            "would replace box:d/ro/f",
            "would create box:d/ro/new/",
            "would update box:d/touched"
        ]
    );
    assert_eq!(snapshot(&lab.remote.path("d")), before);

    let report = lab.ctl("copy d box:d --json").ok().last_json();
    assert_eq!(
        ["files", "links", "directories", "replaced", "unchanged", "updated"]
            .map(|field| report[field].clone()),
        [1, 1, 1, 2, 1, 1].map(|count| json!(count))
    );
    assert_eq!(lab.remote.sh("cat other-name; stat -c %a d; rm d/extra"), "one\n700\n");
    lab.sh(&format!("chmod 700 d; touch -r {} d", lab.remote.path("d").display()));
    assert_same_tree(&lab.work.join("d"), &lab.remote.path("d"));
}

#[test]
fn filters_select_and_count_what_they_skip() {
    let lab = Lab::default();
    lab.sh("mkdir -p p/src/gen p/target p/docs; cd p; git init -q; printf 'target/\\n*.o\\n' >.gitignore; echo '!keep.o' >src/.gitignore
            touch src/a.c src/a.o src/keep.o src/gen/b.c target/out docs/x.md");
    for (arguments, expected, skipped) in [
        (
            "p --gitignore",
            ".gitignore docs docs/x.md src src/.gitignore src/a.c src/gen src/gen/b.c src/keep.o",
            3,
        ),
        ("p/src --gitignore", ".gitignore a.c gen gen/b.c keep.o", 1),
        ("p/src --exclude '*.o' --exclude gen/", ".gitignore a.c", 3),
        ("p --include '*.c' --exclude .git --exclude /src/gen", "src src/a.c", 8),
        ("p --include docs --exclude '.*' --exclude src", "docs docs/x.md", 4),
    ] {
        lab.remote.sh("rm -rf t");
        assert_eq!(
            lab.ctl(&format!("copy {arguments} box:t --json")).ok().last_json()["skipped"],
            skipped,
            "{arguments}"
        );
        assert_eq!(files(&lab, "t"), expected, "{arguments}");
    }
    // No rule makes Git ignore what it tracks.
    lab.sh("touch p/target/built; git -C p add -f target/out; ctl copy p box:tracked --gitignore");
    assert_eq!(files(&lab, "tracked/target"), "out");
    lab.sh("git -C p commit -qm x; git -C p update-index --split-index; ctl copy p box:split --gitignore");
    assert_eq!(files(&lab, "split/target"), "out");
    lab.ctl("copy p box:all").ok();
    assert_same_tree(&lab.work.join("p"), &lab.remote.path("all"));
    lab.ctl("copy p box:bad --exclude '[a'").refuses("invalid-input");
}

#[test]
fn what_is_refused_changes_nothing() {
    let lab = Lab::default();
    lab.add_host("same", &lab.remote, lab.remote.port, "");
    lab.sh("mkdir -p s/sub two; echo new >s/a; echo new >s/sub/f; echo new >f; touch two/f");
    lab.remote.sh("mkdir -p t/dir/inner t/kinds t/through t/outside t/locked; cd t; echo old >file; ln -s file link; ln -s dir dir-link
                   touch kinds/sub secret; chmod 0 secret; ln -s ../outside through/sub; chmod 555 locked");
    let (before, home) = (snapshot(&lab.remote.path("t")), lab.remote.home.display());
    for (arguments, code) in [
        ("f box:t/link", "wrong-kind"),
        ("s box:t/dir-link", "wrong-kind"),
        ("f s box:t/dir-link", "wrong-kind"),
        ("s box:t/through", "wrong-kind"),
        ("f box:t/dir", "wrong-kind"),
        ("s box:t/file", "wrong-kind"),
        ("s box:t/kinds", "wrong-kind"),
        ("f box:t/file/below", "wrong-kind"),
        ("box:t/file box:t/file", "overlap"),
        ("box:t/file same:t/", "overlap"),
        ("box:t/dir same:t/dir-link/new/copy", "overlap"),
        ("box:t/dir/inner same:t/dir", "overlap"),
        (&format!("{home}/t/dir box:t/dir/inner/x"), "overlap"),
        ("f two/f box:t/new/", "invalid-input"),
        ("f 'box:t/fil[e]' same:t/file box:t/new/", "invalid-input"),
        ("f missing box:t/new/", "not-found"),
        ("f box:t/missing box:t/new/", "not-found"),
        ("box:t/secret same:t/new/x", "permission-denied"),
        ("f box:t/locked/new/x", "permission-denied"),
    ] {
        for command in ["copy", "copy --dry-run", "move --yes"] {
            // A move replaces a directory as a whole, and expands no glob.
            if !(command.starts_with("move")
                && ["through", "kinds", "["].iter().any(|name| arguments.contains(name)))
            {
                lab.ctl(&format!("{command} {arguments}")).refuses(code);
                assert_eq!(snapshot(&lab.remote.path("t")), before, "{command} {arguments}");
            }
        }
    }
}

#[test]
fn the_projects_git_directory_is_never_written() {
    let lab = Lab::default();
    lab.sh("git init -q repo; echo one >repo/f; echo x >hook; ctl copy repo box:repo");
    lab.ctl("copy repo box:repo").ok().says("copied nothing");
    let before = snapshot(&lab.remote.path("repo"));
    // Of the same size, so that only the content tells.
    lab.sh("echo two >repo/f; sed -i s/ref:/REF:/ repo/.git/HEAD");
    for arguments in [
        "repo box:repo",
        "hook box:repo/.git/hooks/pre-commit",
        "hook box:repo/.git/new/x",
        "--at box:repo local:repo/.git .",
    ] {
        lab.ctl(&format!("copy {arguments}")).refuses("protected");
        assert_eq!(snapshot(&lab.remote.path("repo")), before, "{arguments}");
    }
    lab.ctl("copy repo box:repo --exclude .git").ok().says("copied 1 file");
}

#[test]
fn what_cannot_be_copied_is_named_and_the_rest_arrives() {
    let lab = Lab::default();
    lab.remote.sh(
        "mkdir -p d/closed; cd d; mkfifo fifo; echo x >secret; echo x >fine; chmod 0 secret closed",
    );
    let run = lab
        .ctl("copy box:d got")
        .exits(4)
        .says("effect: partial")
        .says("3 entries could not be copied");
    run.says("box:d/fifo: a FIFO")
        .says("box:d/secret: cannot read")
        .says("box:d/closed: cannot read")
        .says("copied 1 file");
    assert_eq!(lab.sh("ls -A got"), "fine\n");
    assert_eq!(
        lab.ctl("copy box:d/fifo fifo --json").exits(4).last_json()["error"]["code"],
        "incomplete"
    );

    lab.sh(&format!(
        "mkdir -p up/theirs/sub; touch up/mine up/theirs/f up/theirs/sub/g; mkdir {}",
        lab.remote.path("d/theirs").display()
    ));
    lab.ctl("copy up box:d")
        .exits(4)
        .says("box:d/theirs/f: cannot write")
        .says("box:d/theirs/sub: cannot write");
    assert!(lab.remote.has("d/mine"));
}

#[test]
fn holes_stay_holes_and_cost_nothing() {
    let lab = Lab::default();
    lab.sh("truncate -s 1T sparse; for block in 0 1000 99999999; do echo data | dd of=sparse bs=4096 seek=$block conv=notrunc status=none; done");
    lab.sh(
        "ctl copy sparse box:; ctl copy box:sparse back; ctl copy sparse box: | grep '1 unchanged'",
    );
    assert_eq!(
        lab.sh("stat -c %s back; dd if=back bs=4096 skip=99999999 count=1 status=none | head -n 1"),
        "1099511627776\ndata\n"
    );
    assert_eq!(lab.sh("stat -c %b back"), lab.sh("stat -c %b sparse"));
    lab.sh("ctl copy box:/proc/version version; cmp /proc/version version");
}

#[test]
fn a_full_disk_leaves_the_old_file_and_no_litter() {
    let prepare = "mkdir small; mount -t tmpfs -o size=1m,uid=60123 none small";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.remote.sh("echo old >small/big");
    lab.sh("mkdir d; echo x >d/a; head -c 20000000 /dev/urandom >d/big");
    for arguments in ["copy d/big box:small/", "copy d box:small/d", "move --yes d box:small/d"] {
        lab.ctl(arguments).refuses("no-space");
        assert_eq!(lab.remote.sh("ls -A small; cat small/big"), "big\nold\n");
    }
    assert_eq!(lab.sh("ls d"), "a\nbig\n");
}

#[test]
fn a_tree_deeper_than_any_path_or_descriptor_limit_works() {
    let lab = Lab::with(&ServerOptions { prepare: "ulimit -n 256", ..Default::default() });
    let levels = "level/".repeat(500);
    lab.sh(&format!("mkdir deep; cd deep; for step in 1 2 3; do mkdir -p {levels}; cd -P {levels}; echo $step >file; done"));
    lab.sh("ctl copy deep box:deep; ctl copy deep box:deep | grep '3 unchanged'; ctl move --yes box:deep back");
    let describe = |tree| lab.sh(&format!("find {tree} -printf '%d %y %m %T@\\n' | sort"));
    assert_eq!(describe("back"), describe("deep"));
    lab.sh("ctl delete --yes deep back; test ! -e deep");
    assert!(!lab.remote.has("deep"));

    // More changed files than descriptors.
    lab.sh(
        "mkdir wide; ctl copy wide box:wide; cd wide; seq 1000 | xargs touch; ctl copy . box:wide",
    );
    assert_same_tree(&lab.work.join("wide"), &lab.remote.path("wide"));
}

#[test]
fn content_is_compressed_and_only_what_differs_travels() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::WAN);
    lab.sh("ctl stat far:; mkdir d; for n in $(seq 40); do yes line $n of a source file | head -c 200000 >d/$n; done; head -c 2000000 /dev/urandom >d/random");
    let traffic = |arguments| {
        let before = link.bytes();
        lab.ctl(arguments).ok();
        link.bytes() - before
    };
    assert!((2_000_000..2_500_000).contains(&traffic("copy d far:d")));
    assert!(traffic("copy d far:d") < 10_000);
    assert!(traffic("copy far:d far:within") < 10_000);
}

#[test]
fn copies_to_one_path_at_once_leave_one_whole_file() {
    let lab = Lab::default();
    lab.sh("for n in 1 2 3 4; do yes $n | head -c 8000000 >$n; done; ctl copy 1 box:file");
    lab.sh("for n in 1 2 3 4; do ctl copy $n box:file & pids=\"$pids $!\"; done; for pid in $pids; do wait $pid; done");
    assert_eq!(lab.remote.sh("uniq -c file | cut -c -7"), "4000000\n");
    assert_eq!(lab.remote.litter(), "");
}

#[test]
fn a_program_does_not_become_set_id_for_its_new_owner() {
    let lab = Lab::default();
    lab.remote.sh("touch program; chmod 4755 program");
    lab.ctl("copy box:program program").ok().says("set-id bit was dropped");
    lab.ctl("copy box:program box:again").ok();
    assert_eq!(
        (&*lab.sh("stat -c %a program"), &*lab.remote.sh("stat -c %a again")),
        ("755\n", "4755\n")
    );

    // A replaced file keeps its owner, where the account may arrange that.
    lab.sh("echo old >service.conf; chown 33:33 service.conf; ctl copy box:.ssh/authorized_keys service.conf");
    assert_eq!(lab.sh("stat -c %u:%g service.conf"), "33:33\n");
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let lab = Lab::default();
    let _link = lab.link("far", &lab.remote, Shape::WAN);
    lab.sh("head -c 8000000 /dev/urandom >big");
    assert_eq!(lab.ctl("copy big far:one").ok().stderr, "");
    let mut command = lab.ctl_command(&["copy", "big", "far:two"]);
    longreach_lab::Terminal::start(command.env("TERM", "xterm"))
        .finish()
        .ok()
        .says("/7.63 MiB")
        .says("iB/s")
        .says("s left");
}

#[test]
fn a_second_copy_waits_for_the_first_and_sees_its_result() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.sh("ctl stat far:; ctl stat box:; { head -c 9000000 /dev/urandom; head -c 9000000 /dev/zero; } >big");
    link.stall_after(5_000_000);
    std::thread::scope(|scope| {
        scope.spawn(|| lab.ctl("copy big far:").ok());
        longreach_lab::wait_until("the first is under way", || !lab.remote.litter().is_empty());
        scope.spawn(|| lab.ctl("copy big box:").ok().says("1 unchanged"));
        std::thread::sleep(std::time::Duration::from_millis(300));
        link.resume();
    });
    assert_same_tree(&lab.work.join("big"), &lab.remote.path("big"));
}

#[test]
fn a_source_with_the_leftovers_of_a_transfer_cannot_pass_them_off_as_files() {
    let lab = Lab::default();
    let staged = format!(".longreach-{}.part", &blake3::hash(b"f").to_hex()[..24]);
    lab.sh(&format!("mkdir d; echo whole >d/f; echo half >d/{staged}; ctl copy d box:d; echo changed | tee d/f >d/{staged}"));
    lab.ctl("copy d box:d").refuses("already-exists").says("--exclude");
    assert_eq!(lab.remote.sh("cat d/f"), "whole\n");
}
