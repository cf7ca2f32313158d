//! The helper stays warm between commands.

use std::io::Read;
use std::process::Stdio;

use longreach_lab::{Lab, Shape, all_pids, is_alive, process_text, signal, wait_until};
use nix::sys::signal::SIGKILL;

/// This lab's holders, which are known by their environment.
pub fn holders(lab: &Lab) -> Vec<u64> {
    let has = |pid, file, text: &str| process_text(pid, file).contains(text);
    all_pids()
        .filter(|pid| {
            has(*pid, "cmdline", "\0hold\0") && has(*pid, "environ", lab.root().to_str().unwrap())
        })
        .collect()
}

#[test]
fn a_warm_command_is_one_round_trip() {
    let lab = Lab::default();
    let link = lab.link(
        "far",
        &lab.remote,
        Shape { round_trip: std::time::Duration::from_millis(200), ..Shape::WAN },
    );
    lab.remote.sh("mkdir d; echo hello >d/f");
    lab.ctl("stat far:").ok();
    lab.sh("mkdir small; seq 2000 | tee small/f >small/g");
    for command in [
        "read far:d/f",
        "stat far:d/f",
        "list far:d",
        "search hello far:d",
        "mkdir far:e",
        "copy far:d far:e/",
        "move far:d/f far:g",
        "delete far:g",
        "copy small far:small",
        "copy small far:small",
        "copy far:small back",
        "move back/f far:h",
    ] {
        assert_eq!(link.round_trips(|| drop(lab.ctl(command).ok())), 1, "{command}");
    }
    lab.sh("mkdir many; for n in $(seq 300); do echo $n >many/$n; done");
    assert_eq!(link.round_trips(|| drop(lab.ctl("copy many far:many").ok())), 2);
    assert_eq!(lab.remote.logins(), 1);
}

#[test]
fn the_holder_keeps_nothing_of_its_caller() {
    let lab = Lab::default();
    // The pipeline only ends once nobody holds its pipe, here also as descriptor 7.
    lab.sh("ctl stat box: 7>&1 2>&1 | cat");
    let [holder] = holders(&lab)[..] else { panic!("not one holder") };
    assert_eq!(
        lab.sh(&format!("cd /proc/{holder}; readlink cwd fd/1 fd/2")),
        "/\n/dev/null\n/dev/null\n"
    );
    assert_eq!(lab.sh("stat -c %a $XDG_RUNTIME_DIR/longreach"), "700\n");
}

#[test]
fn killing_the_holder_loses_nothing_and_leaves_nothing() {
    let lab = Lab::default();
    let helper = lab.helper_pid("box");
    signal(holders(&lab)[0], SIGKILL);
    wait_until("the helper has ended", || !is_alive(helper));
    lab.ctl("mkdir box:after").ok();
    assert!(lab.remote.has("after"));
}

#[test]
fn an_idle_holder_leaves_with_its_login() {
    let lab = Lab::default();
    lab.write(".config/longreach/config.toml", "keep_warm = 1");
    lab.ctl("stat box:").ok();
    wait_until("all has ended", || {
        holders(&lab).is_empty() && lab.remote.logged("Disconnected from user") == 1
    });
    assert_eq!(lab.sh("find $XDG_RUNTIME_DIR -type s"), "");
}

#[test]
fn the_holder_can_be_switched_off() {
    let lab = Lab::default();
    lab.sh("ctl --no-holder stat box:; LONGREACH_NO_HOLDER=1 ctl stat box:");
    lab.write(".config/longreach/config.toml", "[targets.box]\nkeep_warm = 0");
    lab.ctl("stat box:").ok();
    assert!(holders(&lab).is_empty());
    wait_until("the logins have ended", || lab.remote.logged("Disconnected from user") == 3);
}

#[test]
fn a_changed_openssh_config_is_followed_at_once() {
    let lab = Lab::default();
    let other = lab.server("other", &Default::default());
    lab.ctl("mkdir box:first").ok();
    lab.sh("sed -i 's/^Host box/Host was-box/; s/^Host other/Host box/' $LONGREACH_SSH_CONFIG");
    lab.ctl("mkdir box:second").ok();
    assert!(lab.remote.has("first") && !lab.remote.has("second") && other.has("second"));
    lab.ctl("disconnect").ok().says("closed 2 connections");
}

#[test]
fn a_stuck_reader_holds_up_nobody_and_its_exit_stops_its_work() {
    let lab = Lab::default();
    lab.remote.sh("truncate -s 100G endless; echo hello >small");
    let helper = lab.helper_pid("box");
    let is_reading = || lab.sh(&format!("ls -l /proc/{helper}/fd || true")).contains("endless");

    let mut stuck =
        lab.ctl_command(&["read", "box:endless"]).stdout(Stdio::piped()).spawn().unwrap();
    stuck.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(lab.ctl("read box:small").ok().stdout, "hello\n");
    assert!(is_reading());
    stuck.kill().unwrap();
    stuck.wait().unwrap();
    wait_until("the helper has stopped reading", || !is_reading());
}
