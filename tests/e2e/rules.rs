//! The rules in `config.toml`, as they bind the command line.

use longreach_lab::{Lab, snapshot};

const FILES: &str = r#"mkdir -p app/d; cd app; echo one >f; git init -q; git add f; git commit -qm start; echo two >>f; touch d/g"#;
const DELETING_PATCH: &str =
    r"printf -- '--- a/f\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-one\n-two\n' | ctl patch box:app";

const CHANGES: &[&str] = &[
    "ctl write box:app/f --content new",
    "ctl edit box:app/f --old one --new 1",
    DELETING_PATCH,
    "ctl search one box:app --replace 1 --write",
    "ctl mkdir box:app/new",
    "ctl copy here box:app/new",
    "ctl move box:app/f got",
    "ctl move here box:app/new",
    "ctl delete box:app/d",
    "ctl stage box:app/f",
    "ctl unstage box:app/f",
    "ctl undo box:app/f $(ctl changes -s box:app/f | cut -d ' ' -f 1)",
    "ctl exec box:app -n -c 'touch new'",
    "ctl job start box:app -c 'touch new'",
    "ctl job send box:job text",
    "ctl job stop box:job",
    "ctl job remove box:job",
    "ctl disconnect box --purge",
];

fn lab_with(rules: &str) -> Lab {
    let lab = Lab::default();
    lab.remote.sh(FILES);
    lab.sh("echo here >here");
    lab.write(".config/longreach/config.toml", format!("[targets.box]\n{rules}\n"));
    lab
}

fn check_nothing_changes(lab: &Lab, code: &str) {
    let state =
        || (lab.remote.sh("cd app; git ls-files -s; ls -A . d; cat f"), snapshot(&lab.work));
    let before = state();
    for change in CHANGES {
        let run = lab.run(&format!("{change} --yes")).says("effect: not-applied");
        assert!(run.status != 0 && !run.stderr.contains("pass --yes"), "{run}");
        run.says(&format!("[{code}]"));
    }
    assert_eq!(state(), before);
    lab.sh("ctl read box:app/f; ctl search one box:app; ctl copy box:app/f got; ctl doctor box; ctl job list box
        ctl delete -n box:app/f; ctl search one box:app --replace 1");
}

#[test]
fn a_read_only_target_takes_no_change() {
    let lab = lab_with("read_only = true");
    check_nothing_changes(&lab, "protected");
    lab.write(
        ".config/longreach/config.toml",
        "[targets.box]\nread_only = true\n[targets.'lab@box']\nkeep_warm = 5\n",
    );
    lab.ctl("mkdir lab@box:new").refuses("protected");
    lab.run("ctl targets add --project other lab@box /tmp; ctl mkdir other:new")
        .refuses("protected");
}

#[test]
fn one_setting_has_every_change_reviewed() {
    let lab = lab_with("ask = ['all']");
    check_nothing_changes(&lab, "approval-required");
    let approve = |command: &str| lab.terminal(command).answer("Go ahead?", "y\n").finish().ok();
    approve("edit box:app/f --old one --new 1")
        .says("| -one\n| +1\n")
        .says("config.toml asks about \"all\"");
    approve("search two box:app --replace 2 --write").says("| +2\n");
    approve("stage box:app/f").says("| +2\n");
    approve("copy here box:app/d/g").says("Replace ssh://box/");
    approve("exec box:app -e A='b c' -- touch 'a b'").says("| export A='b c'\n| touch 'a b'");
    approve("copy here box:app/f box:both/");
    lab.remote.sh(r"mkdir mixed; echo old >mixed/text; printf 'old\n\0' >mixed/binary");
    lab.terminal("search old box:mixed/text box:mixed/binary --replace new --write")
        .answer("Go ahead?", "y\n")
        .finish()
        .exits(4);
    assert_eq!(lab.remote.sh("cat mixed/text both/here"), "new\nhere\n");
    assert_eq!(lab.remote.sh("cd app; git show :f; cat d/g 'a b'"), "1\n2\nhere\n");

    // The rule and the delete's own check are one question, so one grant does for both.
    lab.remote.sh("mkdir outside");
    for command in ["delete box:outside", "job start box -- true", "move box:mixed/text box:log"] {
        let plan = lab.ctl(&format!("--json {command}")).exits(3).json().remove(0);
        assert_eq!(plan["plan"]["steps"][0]["action"], "review");
        approve(&format!("approve {}", plan["plan"]["id"].as_str().unwrap()));
        lab.remote.sh("echo grows >>mixed/text");
        lab.ctl(command).ok();
    }

    let asking = lab.terminal("write box:app/f --content new").answer("Go ahead?", "");
    lab.remote.sh("echo theirs >app/f");
    asking.answer("Go ahead?", "y\n").finish().refuses("stale");
}

#[test]
fn a_rule_covers_its_kind_by_whatever_command() {
    let lab = lab_with("ask = ['delete', 'network']");
    lab.sh("mkdir empty");
    for script in [
        DELETING_PATCH,
        "ctl move box:app/f box:app/g",
        "ctl copy --mirror --yes empty box:app/d",
        "ctl job start box -c 'git push'",
    ] {
        lab.run(script).refuses("approval-required");
    }
    lab.sh("ctl write box:app/f --content new; ctl copy here box:app/f; ctl exec box -c 'echo git push'");

    for (rules, complaint) in
        [("ask = ['rm']", "unknown variant `rm`"), ("allow = ['write']", "allow takes only")]
    {
        lab.write(".config/longreach/config.toml", format!("[targets.box]\n{rules}\n"));
        lab.ctl("list box:").refuses("invalid-config").says(complaint);
    }
}

#[test]
fn a_confined_target_stays_so_under_any_workspace() {
    let lab = lab_with("confined = true");
    lab.remote.sh("echo secret >secret; ln -s ../secret app/link");
    lab.sh(&format!("ctl targets add box box {}/app", lab.remote.home.display()));
    for command in [
        "read box:link",
        "stat box:~",
        "--at box:~ read secret",
        "mkdir box:../new",
        "copy box:../secret got",
    ] {
        lab.ctl(command).refuses("protected");
    }
    lab.sh("ctl stat box:link; ctl --at box:d read ../f; ctl delete box:link; ctl copy here box:");
}
