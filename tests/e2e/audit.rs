use longreach_lab::{Dialect, Lab, wait_until};
use serde_json::json;

use crate::agent_in_app;

#[test]
fn every_change_leaves_one_line_without_its_text() {
    let lab = Lab::default();
    let mut agent = agent_in_app(&lab, Dialect::Current, "mkdir d e; mkfifo pipe");
    lab.run(
        "ctl write box:app/f --content PRIVATE; ctl read box:app/f; ctl delete -n box:app/f; ctl exec box -c 'echo PRIVATE'
        ctl delete --yes box:app/d; ctl edit box:app/f --old absent --new PRIVATE || ctl copy box:app got",
    )
    .exits(4);
    agent.ask("delete", json!({ "places": ["e"] }), true).ok();
    agent.call("exec", json!({ "command": "rm -rf ~ # PRIVATE" })).refuses("protected");

    let records = lab.ctl("audit --json").ok().json();
    let line = |record: &serde_json::Value| {
        ["agent", "target", "operation", "approval", "effect", "code"]
            .map(|field| record[field].to_string())
            .join(" ")
            .replace('"', "")
    };
    assert_eq!(
        records.iter().map(line).collect::<Vec<_>>(),
        [
            "false box write none applied null",
            "false box exec none applied null",
            "false box delete yes applied null",
            "false box edit none not-applied no-match",
            "false null copy none partial incomplete",
            "true box delete none not-applied approval-required",
            "true box delete elicitation applied null",
            "true box exec none not-applied protected",
        ]
    );
    assert_eq!(
        records[0]["places"],
        json!([format!("ssh://box{}/app/f", lab.remote.home.display())])
    );
    assert_eq!(records[1]["command"], blake3::hash(b"echo PRIVATE").to_string());
    assert_eq!(
        lab.sh("cd ~/.local/state/longreach; stat -c %a audit.jsonl; ! grep PRIVATE audit.jsonl"),
        "600\n"
    );
    assert_eq!(
        lab.ctl("audit box --agent -n 2").ok().says("elicitation").stdout.lines().count(),
        2
    );
}

#[test]
fn the_table_has_a_destination_last_and_the_log_has_it_first() {
    let lab = Lab::default();
    lab.sh("touch from; ctl move from to");
    let places = &lab.ctl("audit --json").ok().last_json()["places"];
    let [to, from] = [0, 1].map(|index| places[index].as_str().unwrap());
    assert!(to.ends_with("/to"), "{to}");
    lab.ctl("audit").ok().says(&format!("{from} {to}\n"));
}

#[test]
fn a_killed_command_is_on_record_too() {
    let lab = Lab::default();
    let mut running =
        lab.ctl_command(&["exec", "box", "-c", "touch started; sleep 600"]).spawn().unwrap();
    wait_until("it has started", || lab.remote.has("started"));
    running.kill().and_then(|()| running.wait()).unwrap();
    assert_eq!(lab.ctl("audit --json").ok().last_json()["effect"], "unknown");
}

#[test]
fn an_agent_changes_nothing_off_the_record() {
    let lab = Lab::default();
    lab.sh("mkdir -p ~/.local/state/longreach/audit.jsonl");
    agent_in_app(&lab, Dialect::Current, "")
        .call("write", json!({ "place": "f", "content": "" }))
        .says("audit log");
    assert!(!lab.remote.has("app/f"));
    lab.ctl("mkdir box:app/d").ok();
}
