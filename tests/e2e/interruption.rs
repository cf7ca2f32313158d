//! Links that break and commands that are stopped.

use std::process::{Child, Stdio};

use longreach_lab::{Lab, Link, Run, Shape, assert_same_tree, signal, snapshot, wait_until};
use nix::sys::signal::{SIGINT, SIGKILL, SIGSTOP};

/// Starts `ctl`, and returns once `bytes` have crossed the link and it has stalled.
fn stalled(lab: &Lab, link: &Link, bytes: u64, arguments: &str) -> Child {
    link.stall_after(bytes);
    let arguments: Vec<_> = arguments.split(' ').collect();
    let child =
        lab.ctl_command(&arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the link stalls", || link.is_stalled());
    child
}

fn finish(child: Child) -> Run {
    Run::new("ctl".into(), child.wait_with_output().unwrap())
}

#[test]
fn an_interrupted_transfer_loses_nothing_and_the_next_resumes() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.sh("mkdir original; cd original; echo x >a; echo x >stale; head -c 30000000 /dev/urandom >big; echo x >z");
    for (command, source) in [("copy", "d"), ("copy", "d/big"), ("move --yes", "d")] {
        for fault in ["link", "helper", "controller"] {
            lab.sh("rm -rf d; cp -a original d");
            lab.remote.sh("rm -rf to");
            let (helper, arguments) = (lab.helper_pid("far"), format!("{command} {source} far:to"));
            let mut running = stalled(&lab, &link, 15_000_000, &arguments);
            wait_until("something has arrived", || {
                !lab.remote.sh("find . -path '*.longreach-*' -size +5M").is_empty()
            });
            match fault {
                "link" => link.cut(),
                "helper" => signal(helper, SIGKILL),
                _ => running.kill().unwrap(),
            }
            link.resume();
            let run = finish(running);
            if fault != "controller" {
                let effect = if fault == "link" { "partial" } else { "unknown" };
                run.exits(4).says("[connection-lost]").says(&format!("effect: {effect}"));
            }
            assert!(!lab.remote.has("to"), "{arguments}, {fault}");
            assert_same_tree(&lab.work.join("original"), &lab.work.join("d"));

            // What was staged for a file that has since gone must not arrive.
            lab.sh("rm d/stale");
            let expected = snapshot(&lab.work.join(source));
            let report = lab.ctl(&format!("{arguments} --json")).ok().last_json();
            assert!(
                report["resumed_bytes"].as_u64().unwrap() > 5_000_000,
                "{arguments}, {fault}: {report}"
            );
            assert_eq!(
                (snapshot(&lab.remote.path("to")), &*lab.remote.litter()),
                (expected, ""),
                "{arguments}, {fault}"
            );
        }
    }
}

#[test]
fn small_files_that_have_arrived_are_not_sent_again() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.sh("ctl stat far:; mkdir -p d/a d/b; head -c 90000 /dev/urandom | split -b 900 - d/a/; head -c 20000000 /dev/urandom >d/b/big");
    let running = stalled(&lab, &link, 5_000_000, "copy d far:d");
    wait_until("the large file has begun", || !lab.remote.sh("find . -name big").is_empty());
    link.cut();
    finish(running).exits(4).says("effect: partial");
    assert_eq!(lab.remote.sh("cat .longreach-*/a/* | wc -c"), "90000\n");
}

#[test]
fn what_was_staged_is_only_used_if_it_is_right() {
    let lab = Lab::default();
    lab.sh("head -c 3000000 /dev/urandom >f");
    let staged = format!(".longreach-{}.part", &blake3::hash(b"f").to_hex()[..24]);
    for plant in [
        "head -c 2000000 /dev/urandom >",
        "head -c 4000000 /dev/zero >",
        "ln -s victim",
        "ln victim",
        "mkfifo",
        "mkdir",
    ] {
        lab.remote.sh(&format!("rm -f f; echo untouched >victim; {plant} {staged}"));
        lab.ctl("copy f box:").ok();
        assert_same_tree(&lab.work.join("f"), &lab.remote.path("f"));
        assert_eq!(lab.remote.sh("cat victim") + &lab.remote.litter(), "untouched\n", "{plant}");
    }
}

#[test]
fn ctrl_c_says_what_was_done() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::WAN);
    lab.sh("ctl stat far:; head -c 40000000 /dev/urandom >big");
    let running = stalled(&lab, &link, 2_000_000, "move big far:");
    signal(running.id().into(), SIGINT);
    link.resume();
    // On a busy machine the target's account of it may come too late, and the effect be unknown.
    finish(running).exits(4).says("interrupted [cancelled]");
    assert!(lab.work.join("big").exists() && !lab.remote.has("big"));
}

#[test]
fn a_read_is_tried_again_and_a_change_is_not() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.remote.sh("echo hello >f");
    // The request gets through, and its answer does not.
    lab.ctl("stat far:").ok();
    link.round_trips(|| ());
    let reading = stalled(&lab, &link, 1, "read far:f");
    link.refuse(true);
    link.cut();
    std::thread::sleep(std::time::Duration::from_millis(100));
    link.refuse(false);
    assert_eq!(finish(reading).ok().stdout, "hello\n");

    link.round_trips(|| ());
    let deleting = stalled(&lab, &link, 1, "delete far:f");
    wait_until("the file has gone", || !lab.remote.has("f"));
    lab.remote.sh("echo new >f");
    link.cut();
    finish(deleting).ok().says("effect: applied");
    assert_eq!(lab.ctl("read far:f").ok().stdout, "new\n");
}

#[test]
fn a_lost_answer_is_settled_if_the_target_can_be_reached() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.remote.sh("echo a >f");
    let edit = |bytes| {
        lab.ctl("stat far:").ok();
        link.round_trips(|| ());
        stalled(&lab, &link, bytes, "edit far:f --old a --new ab --json")
    };
    let has_become = |text: &str| wait_until(text, || lab.remote.sh("cat f") == text);

    let editing = edit(1);
    has_become("ab\n");
    link.cut();
    let lines = finish(editing).ok().json();
    assert_eq!(lines[0]["version"], lab.ctl("stat far:f --json").last_json()["version"]);
    assert_eq!([&lines[0]["effect"], &lines[1]["note"]["effect"]], ["applied"; 2]);

    lab.remote.sh("echo no >g");
    link.round_trips(|| ());
    let failing = stalled(&lab, &link, 1, "edit far:g --old absent --new text");
    wait_until("it has failed", || {
        lab.remote.sh("cat .cache/longreach/*.receipts-*/* || true").contains(r#"{"Err""#)
    });
    link.cut();
    finish(failing).refuses("no-match");

    // Its helper knows of no loss, and has the request still to read.
    let helper = lab.helper_pid("far");
    link.round_trips(|| signal(helper, SIGSTOP));
    let editing = stalled(&lab, &link, 1, "edit far:f --old a --new ab --json");
    link.cut_near_ends();
    let effect = finish(editing).json().pop().map(|last| last["error"]["effect"] == "not-applied");
    wait_until("its successor has ended it", || !longreach_lab::is_alive(helper));
    assert_eq!(lab.remote.sh("cat f"), if effect == Some(true) { "ab\n" } else { "abb\n" });

    lab.remote.sh("echo a >f");
    let editing = edit(1);
    has_become("ab\n");
    link.refuse(true);
    link.cut();
    finish(editing).exits(4).says(r#""effect":"unknown""#);
    link.refuse(false);

    // Where no receipt could be kept, nothing is concluded from there being none.
    lab.sh("ctl stat far:");
    lab.remote.sh("echo a >f; chmod 500 .cache/longreach/*.receipts-*");
    let editing = edit(1);
    has_become("ab\n");
    link.cut();
    finish(editing).exits(4).says(r#""effect":"unknown""#);
}

#[test]
fn what_a_killed_helper_left_in_a_repository_is_cleared_by_the_next() {
    let lab = Lab::default();
    // The filter holds the helper up while it has the index locked.
    lab.remote.sh("git init -q r; cd r; git config filter.slow.clean 'cat ~/gate; cat'; echo '*.slow filter=slow' >.gitattributes; echo a >f.slow; mkfifo ~/gate");
    let helper = lab.helper_pid("box");
    let mut staging = lab.ctl_command(&["stage", "box:r"]).spawn().unwrap();
    wait_until("the index is locked", || lab.remote.has("r/.git/index.lock"));
    lab.ctl("unstage box:r").refuses("busy");
    staging.kill().unwrap();
    staging.wait().unwrap();
    signal(helper, SIGKILL);
    lab.remote.sh("mv gate old; : >gate; : <>old");
    assert!(lab.remote.has("r/.git/index.lock"));
    wait_until("the helper has gone", || !longreach_lab::is_alive(helper));
    lab.sh("ctl stat box:; ctl stage box:r");
    assert_eq!(
        lab.remote.sh("cd r; git ls-files f.slow; ls .git | grep -e lock -e longreach || true"),
        "f.slow\n"
    );
}

#[test]
fn a_frozen_link_is_noticed_at_both_ends_and_the_next_call_reconnects() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.sh("head -c 20000000 /dev/urandom >big");
    let helper = lab.helper_pid("far");
    finish(stalled(&lab, &link, 8_000_000, "copy big far:")).exits(4).says("[connection-lost]");
    // The helper lets go of what it was writing, though its sshd has noticed nothing.
    wait_until("the helper has given up", || !longreach_lab::is_alive(helper));
    link.resume();
    lab.ctl("copy big far:").ok().says("resumed");
}
