//! OpenSSH owns trust and prompts, and the user's config is respected.

use std::net::TcpListener;

use longreach_lab::{Lab, PASSWORD, ServerOptions};

#[test]
fn an_unknown_host_key_is_only_ever_accepted_by_the_user() {
    let lab = Lab::default();
    let known_hosts = lab.root().join("known_hosts");
    std::fs::write(&known_hosts, "").unwrap();
    for flag in ["", "--no-holder"] {
        let run = lab
            .terminal(&format!("{flag} stat box:"))
            .finish()
            .refuses("host-key-unknown")
            .says("ctl connect box");
        assert!(!run.stdout.contains("yes/no"));
    }
    assert_eq!(std::fs::read_to_string(&known_hosts).unwrap(), "");

    lab.terminal("connect box").answer("yes/no", "no\n").finish().refuses("host-key-unknown");
    lab.terminal("connect box").answer("yes/no", "yes\n").finish().ok().says("connected to box");
    lab.ctl("stat box:").ok();
}

#[test]
fn a_changed_host_key_is_refused() {
    let lab = Lab::default();
    lab.sh(&format!("cd {}; echo \"box $(cat key.pub)\" >known_hosts", lab.root().display()));
    lab.ctl("stat box:").refuses("host-key-changed").says("known_hosts:1");
    lab.terminal("connect box").finish().refuses("host-key-changed");
    assert_eq!(lab.remote.logins(), 0);
}

#[test]
fn a_password_is_asked_for_once_and_only_by_connect() {
    let lab = Lab::with(&ServerOptions {
        sshd_config: "PasswordAuthentication yes\nPubkeyAuthentication no",
        ..Default::default()
    });
    let run = lab.terminal("stat box:").finish().refuses("login-failed").says("ctl connect box");
    assert!(!run.stdout.contains("password:"));
    longreach_lab::wait_until("it is logged", || lab.remote.logged("authenticating user") > 0);
    assert_eq!(lab.remote.logged("authenticating user"), 1, "a refused login is not tried again");

    lab.terminal("connect box").answer("password:", &format!("{PASSWORD}\n")).finish().ok();
    lab.ctl("stat box:").ok();
    lab.ctl("--no-holder stat box:").ok();
    // Even a new helper needs no new login.
    longreach_lab::signal(lab.helper_pid("box"), nix::sys::signal::SIGKILL);
    lab.ctl("stat box:").ok();
    assert_eq!(lab.remote.logins(), 1);

    lab.ctl("disconnect box").ok().says("disconnected from box");
    lab.ctl("stat box:").refuses("login-failed");
}

#[test]
fn a_host_that_does_not_answer_is_unreachable() {
    let lab = Lab::default();
    let link = lab.link("closed", &lab.remote, longreach_lab::Shape::GIGABIT);
    link.refuse(true);
    lab.ctl("stat closed:").refuses("unreachable");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.add_host("silent", &lab.remote, silent.local_addr().unwrap().port(), "ConnectTimeout 1");
    lab.ctl("stat silent:").refuses("unreachable").says("timed out");
}

#[test]
fn settings_meant_for_a_login_shell_do_no_harm() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let ssh_config = format!(
        "RequestTTY force\nRemoteCommand tmux attach\nLocalForward {} 127.0.0.1:1\nExitOnForwardFailure yes\n\
         PermitLocalCommand yes\nLocalCommand echo hello\nLogLevel QUIET\nControlMaster auto\nControlPath /nonexistent/%C\n\
         IgnoreUnknown ForkAfterAuthentication,SessionType,StdinNull\n\
         ForkAfterAuthentication yes\nSessionType subsystem\nStdinNull yes",
        taken.local_addr().unwrap().port()
    );
    let lab = Lab::with(&ServerOptions { ssh_config: &ssh_config, ..Default::default() });
    lab.sh(
        "head -c 300000 /dev/urandom >bytes; ctl copy bytes box:; ctl read box:bytes | cmp - bytes",
    );
}

#[test]
fn an_idle_login_outlasts_a_keepalive_count_of_zero() {
    let lab =
        Lab::with(&ServerOptions { ssh_config: "ServerAliveCountMax 0", ..Default::default() });
    lab.sh("export LONGREACH_NO_HOLDER=1; ctl connect box; sleep 7; ctl stat box:; ctl disconnect");
    assert_eq!(lab.remote.logins(), 1);
}

#[test]
fn relative_paths_in_the_config_start_at_the_current_directory() {
    let lab = Lab::default();
    let root = lab.root().display();
    lab.sh(&format!(
        "cp {root}/key {root}/known_hosts .; sed -i 's#{root}/##' $LONGREACH_SSH_CONFIG"
    ));
    lab.ctl("mkdir box:made").ok();
    assert!(lab.remote.has("made"));
}

#[test]
fn the_users_own_master_is_used_and_left_running() {
    let lab = Lab::default();
    lab.add_host(
        "mine",
        &lab.remote,
        lab.remote.port,
        &format!("ControlPath {}/mine", lab.root().display()),
    );
    lab.sh("ssh -F $LONGREACH_SSH_CONFIG -MfN -o ControlPersist=60 mine >/dev/null 2>&1");
    lab.sh("ctl stat mine:; ctl disconnect mine; ssh -F $LONGREACH_SSH_CONFIG -O exit mine");
    assert_eq!(lab.remote.logins(), 1);
}

#[test]
fn a_jump_host_works_and_cannot_prompt() {
    let lab = Lab::default();
    let inner =
        lab.server("inner", &ServerOptions { ssh_config: "ProxyJump box", ..Default::default() });
    lab.ctl("mkdir inner:made").ok();
    assert!(inner.has("made") && lab.remote.logins() == 1);

    let _gate = lab.server(
        "gate",
        &ServerOptions {
            sshd_config: "PasswordAuthentication yes\nPubkeyAuthentication no",
            ..Default::default()
        },
    );
    lab.add_host("behind", &inner, inner.port, "ProxyJump gate");
    let run = lab.terminal("--no-holder stat behind:").finish().refuses("login-failed");
    assert!(!run.stdout.contains("password:"));
}

#[test]
fn a_connection_is_not_reused_behind_another_jump_host_of_the_same_name() {
    let lab = Lab::default();
    let inner =
        lab.server("inner", &ServerOptions { ssh_config: "ProxyJump box", ..Default::default() });
    let other = lab.server("other", &Default::default());
    lab.sh("ctl stat inner:; echo 'Host unrelated' >>$LONGREACH_SSH_CONFIG; ctl stat inner:");
    assert_eq!([&inner, &lab.remote, &other].map(|server| server.logins()), [1, 1, 0]);

    lab.sh("sed -i 's/^Host box/Host was-box/; s/^Host other/Host box/' $LONGREACH_SSH_CONFIG");
    lab.ctl("stat inner:").ok();
    assert_eq!([&inner, &lab.remote, &other].map(|server| server.logins()), [2, 1, 1]);
}

#[test]
fn a_runtime_directory_that_cannot_hold_sockets_is_passed_over() {
    let lab = Lab::default();
    for name in ["x".repeat(150), "100% mine".into()] {
        let run = |arguments| {
            format!("XDG_RUNTIME_DIR='{}/{name}' ctl {arguments}", lab.root().display())
        };
        lab.sh(&format!(
            "mkdir '{}/{name}'; {}; {}",
            lab.root().display(),
            run("stat box:"),
            run("disconnect box | grep disconnected")
        ));
    }
}
