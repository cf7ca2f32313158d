//! Getting the helper to run, on targets of every sort.

use longreach_lab::{Lab, Run, ServerOptions, claim_system};

fn helper(lab: &Lab) -> String {
    lab.ctl("connect box --json").ok().last_json()["helper"].as_str().unwrap().to_owned()
}

fn works(lab: &Lab) {
    lab.remote.sh("echo hello >greeting");
    assert_eq!(lab.ctl("read box:greeting").ok().stdout, "hello\n");
}

#[test]
fn the_deployed_helper_is_static_musl_private_and_unprivileged() {
    let lab = Lab::default();
    let path = helper(&lab);
    assert!(path.starts_with(lab.remote.home.join(".cache/longreach").to_str().unwrap()));
    let kind = lab.sh(&format!("file -b {path}"));
    assert!(kind.contains("static") && !kind.contains("interpreter"), "{kind}");
    // Each C library has its own wording for EILSEQ.
    lab.sh(&format!("grep -qa 'Illegal byte sequence' {path} && ! grep -qa 'Invalid or incomplete multibyte' {path}"));
    assert_eq!(
        lab.sh(&format!("stat -c '%a %u' {path} $(dirname {path})")),
        "700 60123\n700 60123\n"
    );
    assert_eq!(lab.sh(&format!("stat -c %u /proc/{}", lab.helper_pid("box"))), "60123\n");
    lab.ctl("--version").ok().says(&format!("static musl, {}", path.rsplit('-').next().unwrap()));
}

#[test]
fn a_cached_helper_is_not_sent_again_and_a_damaged_one_is() {
    let lab = Lab::default();
    let link = lab.link("near", &lab.remote, longreach_lab::Shape::GIGABIT);
    let path = helper(&lab);
    let original = std::fs::read(&path).unwrap();
    let traffic = || {
        let before = link.bytes();
        lab.ctl("--no-holder stat near:").ok();
        link.bytes() - before
    };
    lab.ctl("disconnect box").ok();
    assert!(traffic() < 20_000);
    // Through a copy, since the file may still be running.
    for damage in [
        "truncate -s 100000",
        "truncate -s 0",
        "chmod -x",
        "chmod g+w",
        "printf x | dd bs=1 seek=2000000 conv=notrunc status=none of=",
    ] {
        let space = if damage.ends_with('=') { "" } else { " " };
        lab.remote.sh(&format!("cp -p {path} damaged; {damage}{space}damaged; mv damaged {path}"));
        assert!(traffic() > 500_000, "{damage}");
        assert!(std::fs::read(&path).unwrap() == original, "{damage}");
    }
    assert_eq!(lab.remote.sh("find .cache/longreach -type f -name 'helper-*' | wc -l"), "1\n");
}

#[test]
fn eight_first_connections_at_once_all_work() {
    let lab = Lab::default();
    lab.remote.sh("echo hello >greeting");
    for (flag, logins) in [("--no-holder", 8), ("", 9)] {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| lab.ctl(&format!("{flag} read box:greeting")).ok().says("hello"));
            }
        });
        assert_eq!(lab.remote.logins(), logins);
    }
    assert_eq!(lab.remote.sh("find .cache/longreach -type f -name 'helper-*' | wc -l"), "1\n");
}

#[test]
fn noisy_start_up_files_and_other_shells_do_no_harm() {
    for (shell, file) in [("/bin/bash", ".bashrc"), ("/bin/tcsh", ".cshrc")] {
        let lab = Lab::with(&ServerOptions { shell: Some(shell), ..Default::default() });
        lab.remote.sh(&format!(r#"echo 'touch ran; echo Welcome; printf "\377 no newline"; ls /missing; cd /usr' >{file}"#));
        works(&lab);
        assert!(lab.remote.has("ran"), "{shell} did not read {file}");
    }
}

#[test]
fn busybox_alone_is_enough_even_without_gzip_and_head() {
    for missing in ["", "gzip head"] {
        let tools = tempfile::tempdir_in("/tmp").unwrap();
        let install = format!(
            "chmod 755 .; cp $(command -v busybox) .; ./busybox --install -s $PWD; rm -f {missing}"
        );
        Run::of(std::process::Command::new("sh").args(["-ec", &install]).current_dir(&tools)).ok();
        let shell = format!("{}/sh", tools.path().display());
        works(&Lab::with(&ServerOptions {
            shell: Some(&shell),
            path: Some(tools.path()),
            ..Default::default()
        }));
    }
}

#[test]
fn a_target_with_zstd_gets_the_helper_in_that_form() {
    let lab = Lab::with(&ServerOptions {
        prepare: "mount --bind /bin/false $(command -v gzip)",
        ..Default::default()
    });
    works(&lab);
}

#[test]
fn dropbear_works() {
    // It checks every directory up to the home, and the login shell.
    let lab = Lab::with(&ServerOptions {
        dropbear: true,
        prepare: "chmod 700 . .ssh",
        ..Default::default()
    });
    lab.sh("seq 500000 >numbers; ctl copy numbers box:; ctl read box:numbers | cmp - numbers");
}

#[test]
fn one_session_is_enough_and_no_proc_is_needed() {
    let prepare = "mount -t tmpfs none /proc";
    let lab =
        Lab::with(&ServerOptions { sshd_config: "MaxSessions 1", prepare, ..Default::default() });
    lab.ctl("connect box").ok();
    lab.sh("mkdir -p d/e; echo found >d/e/f; ctl copy d box:d; ctl --no-holder search found box:d; ctl delete box:d --yes");
}

#[test]
fn an_unusable_home_makes_way_for_another_private_directory() {
    for mount in ["-o noexec,uid=60123", "-o ro,uid=60123", "-o size=64k,uid=60123", "-o mode=777"]
    {
        let prepare = format!(
            "mkdir -p .cache/longreach; mount -t tmpfs -o mode=700 {mount} none .cache/longreach"
        );
        let lab = Lab::with(&ServerOptions { prepare: &prepare, ..Default::default() });
        assert!(helper(&lab).starts_with(lab.remote.temp.to_str().unwrap()), "{mount}");
        assert_eq!(lab.remote.sh("ls .cache/longreach"), "", "{mount}");
    }
}

#[test]
fn without_any_usable_directory_the_error_names_those_tried() {
    let prepare = "mkdir .cache; for place in .cache ../tmp /var/tmp /dev/shm; do mount -t tmpfs -o noexec none $place; done";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    let run = lab.ctl("stat box:").refuses("deploy-failed").says("helper_dir");
    run.says("/.cache/longreach: does not let programs run").says("/var/tmp/").says("/dev/shm/");

    lab.write(".config/longreach/config.toml", "[targets.box]\nhelper_dir = \"~/it's here\"\n");
    assert!(helper(&lab).contains("/it's here/helper-"));
}

#[test]
fn old_builds_are_pruned_and_purge_removes_all_trace() {
    let lab = Lab::default();
    let [old, recent] =
        ["a", "b"].map(|digit| format!(".cache/longreach/helper-{}", digit.repeat(32)));
    lab.remote.sh(&format!(
        "mkdir -p .cache/longreach; touch -d '40 days ago' {old}; touch -d '2 days ago' {recent} {recent}.upload-1"
    ));
    works(&lab);
    let is_pruned = || !lab.remote.has(&old) && !lab.remote.has(format!("{recent}.upload-1"));
    longreach_lab::wait_until("the old ones have gone", is_pruned);
    assert!(lab.remote.has(&recent));
    lab.sh("echo new | ctl write box:greeting");
    lab.ctl("disconnect box --purge").ok().says("removed 2 helpers");
    assert_eq!(lab.remote.sh("find .cache .local/state \"$TMPDIR\" -mindepth 1"), "");
}

#[test]
fn an_unsupported_system_is_named() {
    for system in ["FreeBSD amd64", "Linux riscv64"] {
        let prepare = claim_system(system);
        let lab = Lab::with(&ServerOptions { prepare: &prepare, ..Default::default() });
        lab.ctl("stat box:").refuses("unsupported").says(system);
    }
}

#[test]
fn each_cpu_gets_its_own_helper_or_the_way_to_one() {
    for (cpu, elf_machine) in [("x86_64", "3e"), ("aarch64", "b7")] {
        let lab = Lab::with(&ServerOptions {
            prepare: &claim_system(&format!("Linux {cpu}")),
            ..Default::default()
        });
        if lab.ctl("--version").stdout.contains(&format!("helper: {cpu},")) {
            lab.ctl("stat box:").ok();
            let found = lab.remote.sh("od -An -tx1 -j18 -N1 .cache/longreach/helper-*");
            assert_eq!(found.trim(), elf_machine);
        } else {
            lab.ctl("stat box:").refuses("unsupported").says(cpu).says("release archive");
        }
    }
}

#[test]
fn an_account_that_may_not_run_a_shell_gets_the_servers_words() {
    let lab = Lab::with(&ServerOptions {
        sshd_config: "ForceCommand echo backups only",
        ..Default::default()
    });
    lab.ctl("stat box:").refuses("deploy-failed").says("backups only");
    assert_eq!(lab.remote.logins(), 1);
}

#[test]
fn a_forced_shell_that_passes_over_the_command_works() {
    let lab =
        Lab::with(&ServerOptions { sshd_config: "ForceCommand /bin/sh", ..Default::default() });
    lab.ctl("exec box -- echo hello").ok().says("hello");
}
