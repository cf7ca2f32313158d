use longreach_lab::{Lab, Run, ServerOptions, Shape};
use serde_json::{Value, json};

/// Each check's name and status.
fn checks(run: &Run) -> String {
    let describe =
        |line: &Value| Some(format!("{} {}", line["check"].as_str()?, line["status"].as_str()?));
    run.json().iter().filter_map(describe).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_healthy_target_is_described_and_left_as_it_was() {
    let lab = Lab::default();
    let _link = lab.link("far", &lab.remote, Shape::WAN);
    // Programs of the account's own stand in for tools that no test machine has.
    lab.remote.sh(r#"git init -q -b trunk project; mkdir -p bin miniforge3/bin; echo 'PATH=$HOME/bin:$PATH' >.profile
        tool() { printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
        tool bin/nvidia-smi 'echo GPU A, 8 MiB, 1.2; echo GPU B, 8 MiB, 1.2'; tool bin/vivado 'exit 1'
        tool miniforge3/bin/conda 'echo conda 24.1.2'; tool bin/lldb-dap 'touch ~/started'"#);
    let files = || {
        lab.remote.sh("find . \"$TMPDIR\" -mindepth 1 -name .cache -prune -o -printf '%p %T@\\n'")
    };
    let before = files();
    let run = lab.ctl("doctor far:project --json").ok();
    assert_eq!(
        checks(&run),
        "config ok, reachability ok, host-key ok, login ok, helper ok, workspace ok, git ok"
    );
    assert_eq!(files(), before);

    let lines = run.says("project, on trunk").json();
    let system = &lines.iter().find(|line| line["system"].is_object()).unwrap()["system"];
    assert!(system["round_trip_ms"].as_f64().unwrap() >= 40.0);
    for (found, script) in [
        (&system["os"], ". /etc/os-release; echo \"\\\"$PRETTY_NAME\\\"\""),
        (&system["kernel"], "echo \"\\\"Linux $(cat /proc/sys/kernel/osrelease)\\\"\""),
        (&system["disk"]["total"], "df -B1 --output=size . | tail -n 1"),
    ] {
        assert_eq!(found.to_string(), lab.remote.sh(script).trim());
    }
    assert!(
        system["cores"].as_u64() > Some(0)
            && system["memory"]["total"].as_u64() >= system["memory"]["available"].as_u64()
    );

    let tool = |name: &str| lines.iter().find(|line| line["tool"] == name).unwrap();
    let git = tool("git");
    assert!(
        lab.remote
            .sh(&format!("{} --version", git["path"]))
            .contains(git["version"].as_str().unwrap())
    );
    assert_eq!(tool("conda")["version"], "24.1.2");
    assert_eq!(tool("gpus")["details"], json!(["GPU A, 8 MiB, 1.2", "GPU B, 8 MiB, 1.2"]));
    assert_eq!(
        ["lldb-dap", "vivado", "vitis"].map(|name| &tool(name)["status"]),
        ["installed", "not_detected", "not_detected"]
    );
}

#[test]
fn the_first_failure_is_named_with_its_next_step() {
    let lab = Lab::default();
    let forced = lab.server(
        "forced",
        &ServerOptions { sshd_config: "ForceCommand true", ..Default::default() },
    );
    lab.add_host("closed", &lab.remote, 1, "");
    lab.add_host("changed", &forced, lab.remote.port, "");
    lab.add_host("stranger", &lab.remote, lab.remote.port, "User nobody");
    lab.remote.sh("touch file; git init -q broken; echo '[' >>broken/.git/config");
    let stages = ["config", "reachability", "host-key", "login", "helper", "workspace", "git"];
    for (place, failed, code) in [
        ("ssh://bax/", 0, "unknown-target"),
        ("closed", 1, "unreachable"),
        ("changed", 2, "host-key-changed"),
        ("stranger", 3, "login-failed"),
        ("forced", 4, "deploy-failed"),
        ("box:missing", 5, "not-found"),
        ("box:file --apply", 5, "wrong-kind"),
        ("box:/not-mine --apply", 5, "permission-denied"),
        ("box:broken", 6, "git"),
    ] {
        let run = lab.ctl(&format!("doctor {place} --json")).exits(2);
        let status =
            |index: usize| ["ok", "failed", "skipped"][(index.cmp(&failed) as i8 + 1) as usize];
        let expected: Vec<_> = stages
            .iter()
            .enumerate()
            .map(|(index, stage)| format!("{stage} {}", status(index)))
            .collect();
        assert_eq!(checks(&run), expected.join(", "), "{place}");
        assert!(
            run.json()[failed]["hint"].is_string() && run.last_json()["error"]["code"] == code,
            "{run}"
        );
    }
    lab.ctl("doctor box:missing").refuses("not-found").says("--apply");
    assert!(!lab.remote.has("missing"));
    lab.ctl("doctor box:missing/inner --apply").ok().says("inner, created");
    assert!(lab.remote.has("missing/inner"));

    lab.write(".config/longreach/config.toml", "keep_cold = 1");
    lab.ctl("doctor box").refuses("invalid-config").says("config        failed");
}
