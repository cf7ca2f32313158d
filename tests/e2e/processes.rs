use std::os::unix::process::CommandExt;
use std::process::Command;

use longreach_lab::{Lab, ServerOptions, UID};
use serde_json::json;

#[test]
fn a_process_is_found_described_and_told_from_its_successor() {
    let lab = Lab::default();
    // Its name breaks naive parsers of /proc/PID/stat.
    let program = lab.remote.home.join("a (b) c");
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    let marker = format!("marker{}", lab.remote.port);
    let mut command = Command::new(&program);
    command.args(["-c", "read line", "", &marker]).current_dir(&lab.remote.temp).uid(UID).gid(UID);
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let (pid, place) = (child.id(), format!("process:ssh://box/{}", child.id()));
    longreach_lab::wait_until("it sleeps", || {
        lab.sh(&format!("cat /proc/{pid}/stat")).contains(") S ")
    });

    let found = lab.ctl(&format!("search 'process:line  {marker}' box:")).ok();
    assert!(
        found
            .stdout
            .contains(&format!("{place}\tlab\t{} -c read line  {marker}\n", program.display())),
        "{found}"
    );
    lab.ctl(&format!("search process:{pid} box")).ok().says(&place);
    lab.ctl("search process: box:").ok().says(&place).says("process:ssh://box/1\t");
    // Locally, `ctl` does not find itself.
    assert_eq!(
        lab.ctl(&format!("search process:{marker}")).ok().stdout.split('\t').next(),
        Some(&*format!("process:local:{pid}"))
    );
    lab.ctl(&format!("search process:{marker}x")).exits(1);

    let process = lab.ctl(&format!("read {place} --json")).ok().last_json();
    let identity = lab.sh(&format!("echo $(cat /proc/sys/kernel/random/boot_id):$(sed 's/.*) //' /proc/{pid}/stat | cut -d ' ' -f 20)"));
    for (field, expected) in [
        ("pid", json!(pid)),
        ("parent", json!(std::process::id())),
        ("user", json!("lab")),
        ("name", json!("a (b) c")),
        ("arguments", json!([program, "-c", "read line", "", marker])),
        ("executable", json!(program.canonicalize().unwrap())),
        ("cwd", json!(lab.remote.temp)),
        ("state", json!("sleeping")),
        ("identity", json!(identity.trim())),
    ] {
        assert_eq!(process[field], expected, "{field}");
    }
    let age = lab.sh(&format!("echo $(($(date +%s) - $(date -d {} +%s)))", process["started"]));
    assert!(
        (0..600).contains(&age.trim().parse::<i64>().unwrap())
            && process["memory"].as_u64().unwrap() > 0
    );

    lab.ctl(&format!("read process:box:{pid} --identity {}", identity.trim()))
        .ok()
        .says("state      sleeping");
    lab.ctl(&format!("read process:ssh://box/1 --identity {}", identity.trim())).refuses("stale");
    child.kill().unwrap();
    child.wait().unwrap();
    lab.ctl(&format!("read {place}")).refuses("not-found");
    lab.ctl("read process:box:init").refuses("invalid-input");
}

#[test]
fn processes_that_end_during_the_scan_are_passed_over() {
    let lab = Lab::default();
    lab.sh("(for n in $(seq 1500); do /bin/true; done) & for n in $(seq 20); do ctl search process: box: >/dev/null; done; wait");
}

#[test]
fn without_proc_discovery_says_why_it_cannot() {
    let lab =
        Lab::with(&ServerOptions { prepare: "mount -t tmpfs none /proc", ..Default::default() });
    lab.ctl("search process: box:").refuses("unsupported").says("/proc");
}
