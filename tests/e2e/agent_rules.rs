//! What an agent may do by default.

use longreach_lab::{Agent, Dialect, Lab, ServerOptions};
use serde_json::json;

use crate::agent_in_app;

#[test]
fn no_tool_gets_out_of_the_workspace() {
    let lab = Lab::default();
    lab.remote.sh("mkdir outside real; ln -s real app; cd outside; echo secret >f; git init -q; ln -s ../app/own back");
    let script = "ln -s ../outside out; ln -s ../outside/f link; ln -s ../outside/new dangling; echo own >own; ln -s own inner";
    let mut agent = agent_in_app(&lab, Dialect::Current, script);
    let before = longreach_lab::snapshot(&lab.remote.path("outside"));
    let absolute = lab.remote.path("outside/f").display().to_string();
    let refused = |agent: &mut Agent, tool, arguments| {
        agent.call(tool, arguments).refuses("protected").says("outside the workspace")
    };
    for file in [
        "../outside/f",
        "out/f",
        "link",
        "~/outside/f",
        "out/../outside/f",
        &absolute,
        &format!("ssh://box{absolute}"),
    ] {
        refused(&mut agent, "read", json!({ "places": [file] }));
        refused(&mut agent, "search", json!({ "query": "secret", "places": [file] }));
        refused(
            &mut agent,
            "edit",
            json!({ "place": file, "old": "secret", "new": "x", "dry_run": true }),
        );
        refused(&mut agent, "write", json!({ "place": file, "content": "x", "append": true }));
    }
    let diff = "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x\n";
    for (tool, arguments) in [
        ("write", json!({ "place": "dangling", "content": "x" })),
        ("list", json!({ "place": "out" })),
        ("list", json!({ "place": ".." })),
        ("patch", json!({ "diff": diff, "directory": "out" })),
        ("delete", json!({ "places": ["own", "out/f"] })),
        ("delete", json!({ "places": ["out/back"] })),
        ("copy", json!({ "sources": ["out/."], "destination": "got" })),
        ("copy", json!({ "sources": ["o*/f"], "destination": "got/" })),
        ("copy", json!({ "sources": ["out/f"], "destination": "local:got" })),
        ("copy", json!({ "sources": ["own"], "destination": "out/" })),
        ("move", json!({ "sources": ["own"], "destination": "out/own" })),
        ("move", json!({ "sources": ["out/f"], "destination": "got" })),
        ("changes", json!({ "place": "out/" })),
        ("stage", json!({ "place": "out/f" })),
        ("undo", json!({ "place": "link", "what": ["last"] })),
        ("exec", json!({ "command": "touch new", "place": "out" })),
    ] {
        refused(&mut agent, tool, arguments);
    }
    agent
        .call("write", json!({ "place": "missing/../../outside/new", "content": "x" }))
        .refuses("not-found");
    agent.call("search", json!({ "query": "secret" })).ok().says("no match");
    agent.call("read", json!({ "places": ["inner"] })).ok().says("1\town");
    agent
        .call("move", json!({ "sources": ["link"], "destination": "renamed", "dry_run": true }))
        .ok();
    assert_eq!(longreach_lab::snapshot(&lab.remote.path("outside")), before);

    lab.write(".config/longreach/config.toml", "[targets.box]\nconfined = false\n");
    agent_in_app(&lab, Dialect::Current, "")
        .call("read", json!({ "places": ["link"] }))
        .ok()
        .says("secret");
}

#[test]
fn only_configured_targets_are_reached_and_only_by_their_ids() {
    let lab = Lab::default();
    let other = lab.server("hidden-host", &ServerOptions::default());
    lab.add_host("refusing-host", &other, other.port, "User stranger");
    lab.sh(&format!("ctl targets add one lab@hidden-host {}; touch here", other.home.display()));
    Agent::start(&lab, Dialect::Current, "")
        .call("write", json!({ "place": "f", "content": "" }))
        .ok();
    assert!(other.has("f"));

    lab.sh("ctl targets add two refusing-host /");
    let mut agent = Agent::start(&lab, Dialect::Current, "");
    for place in ["here", "box:", "lab@hidden-host:", "ssh://box/"] {
        agent
            .call("list", json!({ "place": place }))
            .refuses("unknown-target")
            .says("one of one, two");
    }
    let mut said = agent.call("targets", json!({})).ok().says("one").text;
    said += &agent.call("doctor", json!({ "place": "one:" })).ok().text;
    said += &agent.call("doctor", json!({ "place": "two:" })).refuses("login-failed").text;
    said += &agent.call("read", json!({ "places": ["two:f"] })).refuses("login-failed").text;

    let mut agent = Agent::start(&lab, Dialect::Current, "--at lab@hidden-host");
    agent.call("list", json!({ "place": "one:" })).refuses("unknown-target");
    let job = agent.call("job", json!({ "action": "start", "command": "true" })).ok();
    said += &agent
        .call("job", json!({ "action": "wait", "job": job.fact("id") }))
        .ok()
        .says("job:ssh://remote/")
        .text;
    said += &agent.call("targets", json!({})).ok().text;
    said += &agent
        .call("search", json!({ "query": "process:longreach-keeper" }))
        .ok()
        .says("process:ssh://remote/")
        .text;
    // The lab keeps a server's files in a directory of its name.
    let said = said.replace("/hidden-host/", "/");
    for private in ["-host", "lab@", "stranger", "127.0.0.1", "ssh_config"] {
        assert!(!said.contains(private), "{private} in {said}");
    }
    assert_eq!(lab.remote.logins(), 0);
}

#[test]
fn a_local_place_is_one_end_of_a_copy_within_the_upload_roots() {
    let lab = Lab::default();
    lab.sh("mkdir -p site/deep; echo page >site/index; touch site/.env.example; echo mine >../private; ln -s .. up");
    let mut agent = agent_in_app(&lab, Dialect::Current, "echo theirs >f");
    let copy = |from: &str, to: &str| json!({ "sources": [from], "destination": to });
    for (tool, arguments) in [
        ("read", json!({ "places": ["local:site/index"] })),
        ("exec", json!({ "command": "touch ran", "place": "local:." })),
        ("delete", json!({ "places": [format!("file://{}/site/index", lab.work.display())] })),
        ("move", copy("local:site/index", "got")),
        ("move", copy("f", "local:got")),
        ("copy", copy("local:site", "local:got")),
        ("copy", copy("local:../private", "got")),
        ("copy", copy("local:u*/private", "got/")),
        ("copy", copy("f", "local:up/got")),
    ] {
        agent.call(tool, arguments).refuses("protected");
    }
    agent.call("copy", copy("local:site", "site")).ok();
    agent.call("copy", copy("f", "local:new/f")).ok();
    agent
        .ask("copy", copy("f", "local:site/index"), false)
        .refuses("refused")
        .asked("overwrite file:///");
    assert_eq!(lab.sh("cat site/index"), "page\n");
    agent.ask("copy", copy("f", "local:site/index"), true).ok();
    assert_eq!(lab.sh("cat site/index"), "theirs\n");

    lab.remote.sh("mkdir app/many; cd app/many; touch $(seq 100)");
    agent.call("copy", copy("many", "local:many")).ok();
    agent.ask("copy", copy("many", "local:many"), true).ok().asked("(directory with 100 entries");

    lab.sh("echo TOKEN=1 >site/deep/.env; ssh-keygen -q -t ed25519 -N '' -f site/deploy");
    let declined = agent
        .ask("copy", copy("local:site", "again"), false)
        .refuses("refused")
        .asked("site/deep/.env")
        .asked("site/deploy (");
    assert!(!declined.questions[0].contains(".pub") && !lab.remote.has("app/again"));
    agent.call("copy", json!({ "sources": ["local:site"], "destination": "again", "exclude": [".env", "deploy"] })).ok();
    agent.ask("copy", copy("local:site", "again"), true).ok();
    assert!(lab.remote.has("app/again/deep/.env"));

    lab.write(".config/longreach/config.toml", "upload_roots = ['~']");
    agent
        .call("copy", copy("local:site/index", "got"))
        .refuses("invalid-config")
        .says("home directory");
    lab.write(".config/longreach/config.toml", "upload_roots = ['~/work/new']");
    agent.call("copy", copy("local:site/index", "got")).refuses("protected");
    agent.call("copy", copy("local:new/f", "got")).ok();
}

#[test]
fn the_home_is_never_an_upload_root() {
    let mut lab = Lab::default();
    lab.sh("cd; git init -q; echo mine >private; echo shared >work/f");
    let copy = |from| json!({ "sources": [from], "destination": "got" });
    let mut agent = agent_in_app(&lab, Dialect::Current, "");
    agent.call("copy", copy("local:f")).ok();
    agent.call("copy", copy("local:../private")).refuses("protected");
    lab.work = lab.home.clone();
    agent_in_app(&lab, Dialect::Current, "")
        .call("copy", copy("local:private"))
        .refuses("protected")
        .says("no upload root");
}

#[test]
fn settings_cannot_be_written_on_either_machine() {
    let lab = Lab::default();
    lab.write(
        ".config/longreach/config.toml",
        "upload_roots = ['~/work', '~/.config', '~/.local']",
    );
    lab.remote.sh("mkdir -p tree/.pi/pi-agent-ide plain/pi-agent-ide linked .pi/pi-agent-ide; ln -s elsewhere linked/.pi
        echo '{}' | tee f tree/.pi/pi-agent-ide/ssh.json plain/pi-agent-ide/ssh.json");
    lab.remote.sh(r#"echo '{"temporaryDirectories": {"mode": "extend", "paths": []}}' >.pi/pi-agent-ide/deletion.json"#);
    let mut agent = Agent::start(&lab, Dialect::Current, "--at box");
    let copy = |from: &str, to: &str| json!({ "sources": [from], "destination": to });
    for (tool, arguments) in [
        ("copy", copy("f", "local:.pi/pi-agent-ide/ssh.json")),
        ("copy", copy("tree", "local:sub")),
        ("copy", copy("plain", "local:.pi")),
        ("copy", copy("linked/.pi", "local:.")),
        ("copy", copy("f", "local:~/.config/longreach/config.toml")),
        ("copy", copy("f", "local:~/.local/state/longreach/plans/0.granted")),
        ("write", json!({ "place": "new/.pi/pi-agent-ide/ssh.json", "content": "{}" })),
        ("write", json!({ "place": ".pi/agent/pi-agent-ide/deletion.json", "content": "{}" })),
        ("write", json!({ "place": ".config/longreach/config.toml", "content": "" })),
        (
            "edit",
            json!({ "place": ".pi/pi-agent-ide/deletion.json", "old": "extend", "new": "replace" }),
        ),
        ("move", copy("plain", "other/.pi")),
        ("move", copy(".pi", "aside")),
        ("delete", json!({ "places": [".pi/pi-agent-ide/deletion.json"] })),
    ] {
        agent.call(tool, arguments).refuses("protected").says("settings");
    }
    agent.call("write", json!({ "place": ".pi/prompts/review.md", "content": "" })).ok();
    assert_eq!(lab.sh("ls -A"), "");
}

/// Stand-ins, which only say that they were run.
const DANGEROUS: &str = r#"for name in sudo reboot; do printf '#!/bin/sh\necho $0 >>ran\n' >$name; chmod +x $name; done"#;

#[test]
fn dangerous_commands_are_refused_or_asked_about() {
    let lab = Lab::default();
    let mut agent = agent_in_app(&lab, Dialect::Current, DANGEROUS);
    let run = |command| json!({ "command": command });
    agent.call("exec", run("touch ran; cd; rm -rf *")).refuses("protected");
    agent.call("job", json!({ "action": "start", "command": "rm -rf ~" })).refuses("protected");
    agent.call("job", json!({ "action": "start", "command": "sh", "name": "sh" })).ok();
    agent
        .call("job", json!({ "action": "send", "job": "sh", "text": "rm -rf ~", "enter": true }))
        .refuses("protected");
    agent.call("job", json!({ "action": "send", "job": "job:ssh://box/sh", "text": "rm -rf lib", "enter": true })).ok();
    agent.call("job", json!({ "action": "stop", "job": "sh" })).ok();
    agent.ask("exec", run("./reboot"), "yes").refuses("refused").asked("risks: power");
    agent.ask("exec", run("./sudo true"), false).refuses("refused");
    assert!(!lab.remote.has("app/ran"));

    agent.ask("exec", run("./reboot"), "take box down").ok();
    for _ in 0..2 {
        let asked = format!(
            "exec on box, in {}/app\nreason: it runs as another user\nrisks: privileged, service\n| ./sudo service x stop\n| # \\u{{1b}}[2K",
            lab.remote.home.display()
        );
        agent.ask("exec", run("./sudo service x stop\n# \x1b[2K"), true).ok().asked(&asked);
    }
    assert_eq!(lab.remote.sh("cat app/ran"), "./reboot\n./sudo\n./sudo\n");

    lab.write(".config/longreach/config.toml", "[targets.box]\nallow = ['privileged']\n");
    agent_in_app(&lab, Dialect::Current, "").call("exec", run("./sudo true")).ok();
    lab.ctl("exec box:app -- ./reboot").ok();
}

#[test]
fn a_client_that_cannot_ask_waits_for_the_terminal() {
    let lab = Lab::default();
    let mut agent = agent_in_app(&lab, Dialect::Formless, DANGEROUS);
    let mut reboot = |command| agent.call("exec", json!({ "command": command }));
    let refusal = reboot("./reboot").refuses("approval-required").text;
    let approve = refusal.split('`').nth(1).unwrap().strip_prefix("ctl ").unwrap();
    lab.terminal(approve)
        .answer("type \"take box down\"", "y\n")
        .finish()
        .refuses("refused")
        .says("| ./reboot");
    lab.terminal(approve).answer("type", "take box down\n").finish().ok();
    reboot("./reboot now").refuses("approval-required");
    reboot("./reboot").ok();
    reboot("./reboot").refuses("approval-required");
    assert_eq!(lab.remote.sh("cat app/ran"), "./reboot\n");
}

#[test]
fn an_approval_is_for_the_diff_that_was_shown() {
    let lab = Lab::default();
    lab.write(".config/longreach/config.toml", "[targets.box]\nask = ['all']\n");
    for dialect in [Dialect::Current, Dialect::Legacy] {
        let mut agent = agent_in_app(&lab, dialect, "echo a one >f");
        let edit =
            json!({ "name": "edit", "arguments": { "place": "f", "old": "one", "new": "two" } });
        let user = |question: &str| match question.contains("| -a one\n| +a two") {
            true => {
                lab.remote.sh("echo b one >app/f");
                json!({ "action": "accept", "content": { "approve": true } })
            }
            false => json!({ "action": "cancel" }),
        };
        agent
            .exchange(vec![edit], user)
            .remove(0)
            .refuses("approval-required")
            .asked("+a two")
            .asked("+b two");
        assert_eq!(lab.remote.sh("cat app/f"), "b one\n");
        assert_eq!(lab.sh("find ~/.local/state -name '*.granted'"), "");
    }
}
