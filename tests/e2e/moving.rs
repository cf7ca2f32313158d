use std::process::Stdio;

use longreach_lab::{Lab, Run, ServerOptions, Shape, assert_same_tree, snapshot, wait_until};

use crate::{AWKWARD_TREE, OTHER_MACHINE};

const SECOND_FILESYSTEM: &str = "mkdir disk; mount -t tmpfs -o uid=60123 none disk";

#[test]
fn a_tree_moves_whole_in_every_direction() {
    let lab = Lab::with(&ServerOptions { prepare: SECOND_FILESYSTEM, ..Default::default() });
    let other =
        lab.server("other", &ServerOptions { prepare: OTHER_MACHINE, ..Default::default() });
    lab.sh(&format!("{AWKWARD_TREE}\ntree original; cp -a original start"));
    let mut source = lab.work.join("start");
    for (arguments, result, renamed) in [
        ("start box:new/up", lab.remote.path("new/up"), false),
        ("box:new/up box:renamed", lab.remote.path("renamed"), true),
        ("box:renamed box:disk/", lab.remote.path("disk/renamed"), false),
        ("box:disk/renamed other:across", other.path("across"), false),
        ("other:across back", lab.work.join("back"), false),
        ("back/ local", lab.work.join("local"), true),
    ] {
        let inode =
            |path: &std::path::Path| std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap());
        let before = inode(&source);
        assert_eq!(
            lab.ctl(&format!("move --yes --json {arguments}")).ok().last_json()["renamed"],
            renamed,
            "{arguments}"
        );
        assert_same_tree(&lab.work.join("original"), &result);
        assert!(!source.exists() && (!renamed || inode(&result) == before), "{arguments}");
        source = result;
    }
    assert_eq!(lab.remote.litter() + &other.litter() + &lab.sh("find . -name '.longreach-*'"), "");
}

#[test]
fn a_destination_is_replaced_and_a_full_directory_only_with_approval() {
    let lab = Lab::default();
    lab.remote.sh("git init -q project");
    lab.sh("git init -q");
    for source in ["local:", ""] {
        let (make, shell): (_, &dyn Fn(&str) -> String) = match source {
            "" => ("cd project", &|script| lab.remote.sh(script)),
            _ => (":", &|script| lab.sh(script)),
        };
        shell(&format!("{make}; mkdir a b; echo new >a/f; echo new >b/f; echo new >file"));
        lab.remote.sh("cd project; rm -rf to; mkdir -p to/empty to/full; echo old >to/full/old; echo old >to/file");
        let moving = |from, to, flags| {
            lab.ctl(&format!("--at box:project move {source}{from} {to} {flags}"))
        };
        moving("file", "to/file", "").ok().says("1 replaced");
        moving("a", "to/empty", "").ok();
        moving("b", "to/full", "--dry-run").ok().says("would ask to replace to/full");
        moving("b", "to/full", "")
            .refuses("approval-required")
            .says("all that it holds would be lost");
        assert!(lab.remote.has("project/to/full/old"));
        moving("b", "to/full", "--yes").ok();
        assert_eq!(
            lab.remote.sh("cd project/to; grep -r . | sort; ls -A"),
            "empty/f:new\nfile:new\nfull/f:new\nempty\nfile\nfull\n"
        );
    }
}

#[test]
fn a_directory_takes_the_delete_checks_without_the_temporary_exception() {
    let lab = Lab::default();
    lab.remote.sh("mkdir $TMPDIR/d; git init -q p; cd p; mkdir tracked; touch tracked/f file; git add .; mkdir odd; mkfifo odd/fifo");
    let temp = lab.remote.temp.display();
    lab.ctl(&format!("move box:{temp}/d got")).refuses("approval-required");
    lab.ctl("move box:p/tracked box:p/elsewhere").refuses("approval-required").says("Git tracks");
    for source in ["box:p", "box:p/.git", "box:p/.git/HEAD", "box:~"] {
        lab.ctl(&format!("move --yes {source} got")).refuses("protected");
    }
    lab.sh("mkdir new");
    lab.ctl("move --yes new box:p").refuses("protected");
    lab.ctl("move --yes box:p/odd got").refuses("wrong-kind").says("box:p/odd/fifo");
    lab.ctl("move --yes box:p/tracked box:p/tracked/f got").refuses("overlap");
    lab.ctl("move box:p/file got --exclude x").exits(2);
    lab.ctl("move box:p/file got").ok();
}

#[test]
fn a_source_that_cannot_be_read_or_removed_stays_and_nothing_arrives() {
    let lab = Lab::default();
    lab.remote.sh("mkdir a b locked; echo x >a/fine; echo x >a/secret; chmod 0 a/secret; touch locked/f; chmod 555 locked");
    lab.sh(&format!("cd {}; mkdir b/theirs; touch b/theirs/f", lab.remote.home.display()));
    for source in ["a", "b", "locked/f"] {
        let before = snapshot(&lab.remote.path(source));
        lab.ctl(&format!("move --yes box:{source} got")).refuses("permission-denied");
        assert_eq!(snapshot(&lab.remote.path(source)), before);
        assert_eq!(lab.sh("ls -A"), "");
    }
    lab.ctl("move --dry-run box:locked/f box:renamed").refuses("permission-denied");
}

#[test]
fn a_source_that_changes_during_the_move_stays_whole() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.ctl("stat far:").ok();
    for change in [
        "echo late >d/new",
        "rm d/a",
        "cp -p d/a was; echo two >d/a; touch -r was d/a",
        "chmod 600 d/a",
    ] {
        lab.remote.sh("rm -rf d");
        lab.sh("rm -rf d; mkdir d; echo one >d/a; head -c 12000000 /dev/urandom >d/big");
        link.stall_after(1_000_000);
        let moving = lab
            .ctl_command(&["move", "--yes", "d", "far:d"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("the move is under way", || link.is_stalled());
        lab.sh(change);
        let changed = snapshot(&lab.work.join("d"));
        link.resume();
        Run::new(change.into(), moving.wait_with_output().unwrap())
            .exits(4)
            .says("[stale]")
            .says("the source stays");
        assert_eq!(snapshot(&lab.work.join("d")), changed, "{change}");
    }
}

#[test]
fn what_appears_in_a_source_while_it_is_removed_is_never_thrown_away() {
    let lab = Lab::default();
    // Names go from the last, so `a` is still there when the removal is seen to have begun.
    lab.remote.sh("mkdir -p d/a d/z; cd d/z; seq 20000 | xargs touch");
    let mut moving = lab.ctl_command(&["move", "--yes", "box:d", "got"]);
    let moving = moving.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let gone = lab.remote.path(format!(".longreach-{}.gone", &blake3::hash(b"d").to_hex()[..24]));
    wait_until("the removal has begun", || std::fs::write(gone.join("a/late"), "late").is_ok());
    Run::new("move".into(), moving.wait_with_output().unwrap())
        .exits(4)
        .says("something new appeared")
        .says(".kept-");
    lab.ctl("move --yes box:d got").refuses("not-found");
    assert_eq!(lab.remote.sh("cat .longreach-*.kept-*/a/late"), "late");
}

#[test]
fn a_source_shared_with_another_machine_survives() {
    let lab = Lab::default();
    let prepare =
        format!("{OTHER_MACHINE}; mkdir shared; mount --bind {} shared", lab.remote.home.display());
    let _other = lab.server("other", &ServerOptions { prepare: &prepare, ..Default::default() });
    lab.remote.sh("mkdir d; echo precious >d/f; echo precious >file");
    for arguments in
        ["box:file other:shared/file", "box:d other:shared/d", "box:d other:shared/d/inside"]
    {
        lab.ctl(&format!("move --yes {arguments}")).exits(4).says("the source stays");
        assert_eq!(lab.remote.sh("cat file d/f"), "precious\nprecious\n", "{arguments}");
    }
}

#[test]
fn what_a_killed_move_had_set_aside_is_settled_by_the_next() {
    let lab = Lab::default();
    let aside = format!(".longreach-{}", &blake3::hash(b"d").to_hex()[..24]);
    lab.remote.sh(&format!("mkdir {aside}.held; echo whole >{aside}.held/f"));
    lab.ctl("move --yes box:d got").ok();
    assert_eq!((&*lab.sh("cat got/*"), &*lab.remote.litter()), ("whole\n", ""));

    // A destination that was held, and whose successor never got its place.
    lab.remote.sh(&format!("mkdir {aside}.held; echo old >{aside}.held/old"));
    lab.ctl("move --yes got box:d").ok();
    assert_eq!(lab.remote.sh("ls d") + &lab.remote.litter(), "f\n");
}

#[test]
fn a_move_that_was_killed_while_removing_its_sources_is_finished() {
    let lab = Lab::default();
    let gone = format!(".longreach-{}.gone", &blake3::hash(b"b").to_hex()[..24]);
    lab.remote.sh(&format!("mkdir -p {gone}/half"));
    lab.ctl("move --yes box:a box:b .").ok().says("moved nothing");
    assert_eq!(lab.remote.litter(), "");
    lab.ctl("move --yes box:a box:b .").refuses("not-found");
}
