//! Names, places and settings files.

use longreach_lab::Lab;
use serde_json::json;

const GLOBAL: &str = ".pi/agent/pi-agent-ide/ssh.json";
const PROJECT: &str = "work/.pi/pi-agent-ide/ssh.json";

fn records(lab: &Lab, id: &str, workspace: &str, more: &str) -> String {
    format!(
        r#"{{"targets": [{{"id": "{id}", "host": "box", "workspace": "{}/{workspace}"{more}}}]}}"#,
        lab.remote.home.display()
    )
}

#[test]
fn every_form_of_place_reaches_the_same_file() {
    let lab = Lab::default();
    lab.remote.sh("mkdir 'my app'; echo there >'my app/f'");
    lab.sh("echo here >f");
    lab.write(GLOBAL, records(&lab, "vps", "my app", ""));
    // A plain address, which only a pattern in the config covers.
    lab.add_host("127.0.0.?", &lab.remote, lab.remote.port, "");
    let (home, port) = (lab.remote.home.display(), lab.remote.port);
    for (arguments, target) in [
        ("vps:f".to_owned(), "vps".to_owned()),
        ("'vps:~/my app/f'".into(), "vps".into()),
        (format!("'vps:{home}/my app/f'"), "vps".into()),
        (format!("ssh://vps{home}/my%20app/f"), "vps".into()),
        ("'box:my app/f'".into(), "box".into()),
        ("'lab@box:my app/./f'".into(), "lab@box".into()),
        ("'127.0.0.1:my app/f'".into(), "lab@127.0.0.1".into()),
        (format!("ssh://lab@127.0.0.1:{port}{home}/my%20app/f"), format!("lab@127.0.0.1:{port}")),
        ("--at vps f".into(), "vps".into()),
        ("--at 'box:my app' f".into(), "box".into()),
        ("--at 'box:~/my app' box:f".into(), "box".into()),
    ] {
        let line = lab.ctl(&format!("read --json {arguments}")).ok().last_json();
        let canonical = format!("ssh://{target}{home}/my%20app/f");
        assert_eq!(
            (&line["text"], &line["place"]),
            (&json!("there\n"), &json!(canonical)),
            "{arguments}"
        );
        assert_eq!(lab.ctl(&format!("read {canonical}")).ok().stdout, "there\n");
    }
    for arguments in ["f", "local:f", "--at vps local:f", "'~/work/f'", "file://$PWD/f"] {
        assert_eq!(lab.ctl(&format!("read {arguments}")).ok().stdout, "here\n", "{arguments}");
    }
    // With --at, a plain absolute path would read back as the target's.
    let printed = &lab.ctl("--at vps stat local:f --json").ok().last_json()["place"];
    assert_eq!(*printed, json!(format!("file://{}/f", lab.work.display())));
}

#[test]
fn an_unknown_target_names_the_near_ones_and_is_never_local() {
    let lab = Lab::default();
    // No resolver is asked about a name with an empty label.
    lab.sh("echo here >f; echo here >bo..x:f");
    lab.ctl("read bo..x:f").refuses("unknown-target").says("did you mean box?");
    lab.ctl("copy f ssh://bxo/f").refuses("unknown-target");
    let error = &lab.ctl("--json read ssh://boxx/f").exits(2).last_json()["error"];
    assert_eq!(
        (&error["code"], &error["effect"], &error["place"]),
        (&json!("unknown-target"), &json!("not-applied"), &json!("ssh://boxx/f"))
    );
    lab.ctl("read -- -oProxyCommand=touch\\ pwned:f")
        .refuses("invalid-input")
        .says("cannot start with `-`");
    lab.ctl("--at=-oX read f").refuses("invalid-input");
    lab.ctl("--ssh-config missing read box:f").refuses("invalid-config").says("missing");
    assert_eq!(lab.ctl("--json read").exits(2).last_json()["error"]["code"], "invalid-input");
}

#[test]
fn targets_are_added_listed_with_their_state_and_removed() {
    let lab = Lab::default();
    lab.write("extra.conf", "Host included\n");
    lab.sh("sed -i \"1i Include $HOME/*.conf\" $LONGREACH_SSH_CONFIG");
    let states = || -> Vec<String> {
        let row = |row: serde_json::Value| {
            format!("{} {} {}", row["id"], row["origin"], row["state"]).replace('"', "")
        };
        lab.ctl("targets --json").ok().json().into_iter().map(row).collect()
    };
    lab.ctl("targets add vps lab@box /usr").ok().says(GLOBAL);
    lab.ctl("targets add vps box /etc").refuses("already-exists");
    lab.ctl("targets add VPS box /etc").refuses("invalid-input");
    lab.ctl("targets add relative box etc")
        .refuses("invalid-input")
        .says("whole path on that host");
    assert_eq!(
        states(),
        ["vps global disconnected", "included openssh disconnected", "box openssh disconnected"]
    );
    lab.ctl("stat vps:bin").ok();
    assert_eq!(states()[0], "vps global connected");

    // A project's record replaces the whole global one, from any directory below the project.
    lab.ctl("targets add vps box /etc --project").ok().says(PROJECT);
    lab.sh("mkdir below; cd below; ctl stat vps:passwd");
    lab.ctl("targets remove vps").ok().says(PROJECT);
    lab.ctl("targets remove vps").ok().says(GLOBAL);
    lab.ctl("targets remove vps").refuses("unknown-target");
    lab.ctl("targets remove box").refuses("invalid-input");
}

#[test]
fn settings_work_as_people_save_them_or_name_their_fault() {
    let lab = Lab::default();
    lab.write(
        GLOBAL,
        format!("\u{feff}{}\r\n", records(&lab, "vps", "", "").replace(", ", ",\r\n")),
    );
    lab.write(
        ".config/longreach/config.toml",
        "\u{feff}keep_warm = 60\r\n[targets.vps]\r\nkeep_warm = 30",
    );
    lab.ctl("stat vps:").ok();

    lab.write(".config/longreach/config.toml", "keepwarm = 1");
    lab.ctl("stat vps:").refuses("invalid-config").says("config.toml").says("keepwarm");
    lab.write(GLOBAL, records(&lab, "vps", "", r#", "port": 22"#));
    lab.ctl("stat vps:")
        .refuses("invalid-config")
        .says(GLOBAL)
        .says("record 1 (\"vps\")")
        .says("`port`");
    lab.write(GLOBAL, "{\"targets\": [,]}");
    lab.ctl("targets add new box /").refuses("invalid-config").says("line 1 column 14");
    // Local work does not depend on any of it.
    lab.ctl("stat .").ok();
}

#[test]
fn a_project_file_from_someone_else_needs_approval_once_per_content() {
    let lab = Lab::default();
    let config = format!(
        "Match exec \"touch {}/ran\"\nHost *\nInclude {}\n",
        lab.work.display(),
        lab.ssh_config.display()
    );
    lab.write("work/.pi/pi-agent-ide/ssh_config", &config);
    lab.write(PROJECT, records(&lab, "vps", "", r#", "configFile": "ssh_config""#));
    lab.sh("ctl stat vps:; rm ran; git init -q; git add .pi");

    lab.ctl("stat vps: --yes").refuses("approval-required").says("can run commands");
    lab.ctl("targets").ok().says("unapproved");
    lab.terminal("stat vps:").answer("Go ahead?", "n\n").finish().refuses("refused");
    assert!(!lab.work.join("ran").exists());
    lab.terminal("stat vps:").answer("Go ahead?", "y\n").finish().ok();
    lab.ctl("stat vps:").ok();
    lab.write("work/.pi/pi-agent-ide/ssh_config", format!("{config}# changed\n"));
    lab.ctl("stat vps:").refuses("approval-required");

    // A harmless record needs none. One that takes over a name does, also from another owner.
    lab.write(PROJECT, records(&lab, "vps", "", ""));
    lab.ctl("stat vps:").ok();
    lab.write(PROJECT, records(&lab, "box", "", ""));
    lab.sh("rm -rf .git; ctl stat box:; chown 1 .pi/pi-agent-ide/ssh.json");
    lab.ctl("stat box:").refuses("approval-required").says("makes your name box mean");
}

#[test]
fn an_include_starts_at_the_home_of_the_environment_as_for_openssh() {
    let lab = Lab::default();
    let other = lab.server("other", &Default::default());
    lab.sh("sed -i '1i Include ~/tilde.conf relative.conf' $LONGREACH_SSH_CONFIG");
    lab.write("tilde.conf", "Host by-tilde\n");
    lab.write(".ssh/relative.conf", "Host by-name\n");
    lab.ctl("targets").ok().says("by-tilde").says("by-name");

    lab.ctl("mkdir box:first").ok();
    lab.write(".ssh/relative.conf", format!("Host box\nPort {}\nHostKeyAlias other", other.port));
    lab.ctl("mkdir box:second").ok();
    assert!(other.has("second") && !lab.remote.has("second"));
}
