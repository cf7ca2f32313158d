//! The completion scripts, in the real shells on a real terminal.

use longreach_lab::{Lab, Tmux};

/// Types each line's start and a tab, and checks what the shell then passes to the command.
fn check(start: &str, set_up: &str) {
    let lab = Lab::default();
    lab.remote.sh(r#"mkdir -p app/src; cd app; touch 'it'\''s $(touch pwned) "x"' src/main.c; ln -s src link"#);
    lab.sh("mkdir ../functions; ctl completions zsh >../functions/_ctl; touch local.txt ../in-home; ctl connect box");
    let tmux = Tmux::start(&lab, 200, 60);
    tmux.enter(start).enter(set_up).shows("ready 1");
    // Each piece between two bars is typed after a tab.
    let cases = [
        ("sear|", "[search]"),
        ("job att|", "[job][attach]"),
        ("copy --dry|", "[copy][--dry-run]"),
        ("ls bo|ap|sr|m|", "[ls][box:app/src/main.c]"),
        ("ls box:app/it|", r#"[ls][box:app/it's $(touch pwned) "x"]"#),
        ("ls box:app/li|m|", "[ls][box:app/link/main.c]"),
        ("connect bo|", "[connect][box]"),
        ("--at box:app cat sr|m|", "[--at][box:app][cat][src/main.c]"),
        ("cp loc|box:ap|", "[cp][local.txt][box:app/]"),
        ("cat ~/in-h|", "/local/in-home]"),
    ];
    for (keys, passed) in cases {
        tmux.run(&["send-keys", "-l", &format!("ctl {}", keys.replace('|', "\t"))]);
        // `ctl` becomes the command's first argument.
        tmux.press("C-a").enter(r"printf '[%s]' ").shows(passed);
    }
    assert!(!lab.work.join("pwned").exists());
}

#[test]
fn bash_completes_commands_targets_and_remote_paths() {
    check("exec bash --norc", "source <(ctl completions bash); echo ready $((1))");
}

#[test]
fn zsh_completes_commands_targets_and_remote_paths() {
    check(
        "exec zsh -f",
        "bindkey -e; fpath=(~/functions $fpath); autoload compinit; compinit -u; echo ready $((1))",
    );
}

#[test]
fn fish_completes_commands_targets_and_remote_paths() {
    check("exec fish --no-config", "ctl completions fish | source; echo ready (math 1)");
}

#[test]
fn a_tab_contacts_no_unknown_host_and_offers_no_control_character() {
    let lab = Lab::default();
    lab.remote.sh("touch plain \"$(printf 'p\\033[2J')\" .private");
    assert_eq!(lab.ctl("completions fish -- ctl ls box:").ok().stdout, "plain\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl ls box:.p").ok().stdout, "rivate\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl ls ssh://b").ok().stdout, "ox/\t\n");
    lab.ctl("job start box --name build -- true").ok();
    assert_eq!(lab.ctl("completions fish -- ctl job logs box:b").ok().stdout, "uild\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl job logs job:ssh://box/b").ok().stdout, "uild\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl cat raw:box:p").ok().stdout, "lain\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl ls box:~").ok().stdout, "/\t\n");
    assert_eq!(lab.ctl("completions fish -- ctl exec box -- cat p").ok().stdout, "");
    lab.ctl("completions fish -- ctl --at box cat plain '>' p").exits(1);
    lab.sh("cp $LONGREACH_SSH_CONFIG ~/config; unset LONGREACH_SSH_CONFIG; ctl completions fish -- ctl --ssh-config '~/config' ls box:p | grep lain");
    // This name would reach the server, but only through a pattern.
    lab.add_host("reg*", &lab.remote, lab.remote.port, "");
    let logins = lab.remote.logins();
    assert_eq!(lab.ctl("completions fish -- ctl search regex:p").ok().stdout, "");
    assert_eq!(lab.remote.logins(), logins);
}

#[test]
fn bash_runs_no_name_that_it_completes_within_quotes() {
    let lab = Lab::default();
    lab.remote.sh(r#"mkdir a b c; touch 'a/$;touch pwned;#' "b/';touch pwned;#" 'c/one two'"#);
    lab.ctl("connect box").ok();
    let tmux = Tmux::start(&lab, 200, 60);
    tmux.enter("exec bash --norc")
        .enter("source <(ctl completions bash); echo ready $((1))")
        .shows("ready 1");
    for (keys, passed) in [
        ("box:a/\"\t\"", "[box:a/]"),
        ("box:b/'\t'", "[box:b/]"),
        ("box:c/\"\t", "[box:c/one two]"),
        ("box:a/\t", "[box:a/$;touch pwned;#]"),
    ] {
        tmux.run(&["send-keys", "-l", &format!("ctl ls {keys}")]);
        tmux.press("C-a").enter("printf '[%s]' ").shows(passed);
    }
    assert!(!lab.work.join("pwned").exists());
}
