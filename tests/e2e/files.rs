//! `read`, `list`, `stat` and `mkdir`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use longreach_lab::{Lab, Run};
use serde_json::json;

#[test]
fn ranges_are_those_of_tail_and_head() {
    let lab = Lab::default();
    lab.remote
        .sh(r"seq 100000 >long; printf 'a\r\n\n\377b\nlast' >short; : >empty; printf '\n' >blank");
    for file in ["long", "short", "empty", "blank"] {
        for (flags, oracle) in [
            ("", "cat"),
            ("--offset 2", "tail -n +2"),
            ("--offset 3 --limit 1", "tail -n +3 | head -n 1"),
            ("--offset 30000 --limit 50000", "tail -n +30000 | head -n 50000"),
            ("--limit 0", "head -n 0"),
            ("--offset -1", "tail -n 1"),
            ("--offset -3 --limit 2", "tail -n 3 | head -n 2"),
            ("--offset -60000", "tail -n 60000"),
            ("--raw --offset 0 --limit 3", "head -c 3"),
            ("--raw --offset 200000", "tail -c +200001"),
            ("--raw --offset -5 --limit 2", "tail -c 5 | head -c 2"),
        ] {
            let expected = lab
                .run(&format!("({oracle}) <{}", lab.remote.home.join(file).display()))
                .ok()
                .bytes;
            assert!(
                lab.ctl(&format!("read box:{file} {flags}")).ok().bytes == expected,
                "{file} {flags}"
            );
        }
    }
    assert_eq!(lab.ctl("cat raw:box:long --offset 2 --limit 1").ok().stdout, "2");
    lab.ctl("read box:long --offset 0").refuses("invalid-input");
}

#[test]
fn what_is_no_readable_file_is_refused_at_once() {
    let lab = Lab::default();
    lab.remote
        .sh("mkfifo fifo; mkdir directory; echo x >secret; chmod 0 secret; ln -s nowhere dangling");
    for (path, code) in [
        ("fifo", "wrong-kind"),
        ("/dev/zero", "wrong-kind"),
        ("directory", "wrong-kind"),
        ("secret", "permission-denied"),
        ("dangling", "not-found"),
        ("missing/file", "not-found"),
    ] {
        lab.ctl(&format!("read box:{path}")).refuses(code).says(&format!("error: box:{path}: "));
    }
    // It claims to be empty.
    lab.ctl("read box:/proc/self/status").ok().says("Uid:\t60123");
    assert_eq!(lab.ctl("read box:/proc/self/status --offset -2").ok().stdout.lines().count(), 2);
}

#[test]
fn a_version_follows_the_content_and_json_keeps_every_byte() {
    let lab = Lab::default();
    lab.remote.sh(
        r"printf 'a\nb\n' >f; touch -d 2020-01-02T03:04:05Z f; printf '\377' >binary; ln -s f link",
    );
    let stat = lab.ctl("stat box:f --json").ok().last_json();
    assert_eq!(
        [&stat["kind"], &stat["size"], &stat["mode"], &stat["modified"]],
        [&json!("file"), &json!(4), &json!("0644"), &json!("2020-01-02T03:04:05Z")]
    );
    let read = lab.ctl("read box:link --offset 2 --json").ok().last_json();
    assert_eq!((&read["text"], &read["version"]), (&json!("b\n"), &stat["version"]));

    lab.remote.sh(r"printf 'a\nc\n' >f; touch -d 2020-01-02T03:04:05Z f");
    assert_ne!(lab.ctl("stat box:f --json").ok().last_json()["version"], stat["version"]);
    assert_eq!(lab.ctl("read box:binary --json").ok().last_json()["text_base64"], "/w==");
    lab.ctl("stat box:link").ok().says("kind       symlink\nlink       f\n");
}

#[test]
fn list_goes_as_deep_as_asked_and_notes_what_it_cannot_read() {
    let lab = Lab::default();
    lab.remote.sh(
        "mkdir -p d/b/c d/locked; touch d/.a d/b/c/f; chmod 0 d/locked; ln -s d link; ln -s b d/z",
    );
    assert_eq!(lab.ctl("list box:d").ok().stdout, "box:d/.a\nbox:d/b\nbox:d/locked\nbox:d/z\n");
    assert_eq!(lab.ctl("--at box:d ls").ok().stdout, ".a\nb\nlocked\nz\n");
    assert_eq!(lab.ctl("list box:d/.a").ok().stdout, "box:d/.a\n");
    let deep = lab.ctl("list box:link --depth 2").ok().says("note: box:link/locked: cannot read");
    assert_eq!(deep.stdout, "box:link/.a\nbox:link/b\nbox:link/b/c\nbox:link/locked\nbox:link/z\n");
    lab.ctl("list -l box:d").ok().says("box:d/z -> b");
    lab.ctl("list box:d/locked").refuses("permission-denied");
    lab.ctl("list box:missing").refuses("not-found");
}

#[test]
fn every_printed_place_reads_back() {
    let lab = Lab::default();
    let make = format!("{}\ntree names", crate::AWKWARD_TREE);
    lab.remote.sh(&make);
    lab.sh(&format!("{make}; touch \"names/$(printf 'red\\033[31m')\""));
    for (directory, at) in [("names", "--no-holder"), (".", "--at=box:names")] {
        let list =
            |flags: &str| lab.run(&format!("cd {directory}; ctl {at} list --depth 9 {flags}")).ok();
        let lines = |bytes: Vec<u8>, end| {
            bytes
                .split(|byte| *byte == end)
                .map(<[u8]>::to_vec)
                .filter(|line| !line.is_empty())
                .collect::<Vec<_>>()
        };
        let canonical: Vec<_> =
            list("--json").json().iter().map(|line| line["place"].clone()).collect();
        let as_json = canonical.iter().map(|place| place.as_str().unwrap().into()).collect();
        for printed in [lines(list("").bytes, b'\n'), lines(list("-0").bytes, 0), as_json] {
            assert_eq!(printed.len(), canonical.len());
            for (place, expected) in printed.iter().zip(&canonical) {
                let mut stat = lab.ctl_command(&[
                    at.as_ref(),
                    "stat".as_ref(),
                    "--json".as_ref(),
                    OsStr::from_bytes(place),
                ]);
                assert_eq!(
                    Run::of(stat.current_dir(lab.work.join(directory))).ok().last_json()["place"],
                    *expected
                );
            }
        }
    }
    let shown = lab.terminal("list names").finish().ok().says("/names/red%1B%5B31m");
    assert!(!shown.stdout.contains('\x1b'));
}

#[test]
fn mkdir_makes_parents_and_says_what_it_did() {
    let lab = Lab::default();
    lab.ctl("mkdir box:a/b/c").ok().says("created box:a/b/c");
    lab.ctl("mkdir box:a/b/c").ok().says("exists already");
    lab.remote.sh("touch a/file");
    lab.ctl("mkdir box:a/file/x").refuses("wrong-kind").says("box:a/file: ");
    lab.ctl("mkdir box:/etc/new/x").refuses("permission-denied");
    lab.ctl(&format!("mkdir box:half/{}", "x".repeat(300))).refuses("io");
    assert!(!lab.remote.has("half"));
}
