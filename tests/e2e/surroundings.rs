//! Odd names, odd filesystems and odd accounts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use longreach_lab::{Lab, Run, ServerOptions};

#[test]
fn every_command_takes_every_name() {
    let lab = Lab::default();
    lab.remote.sh("git init -q r; git -C r commit -q --allow-empty -m start");
    let script = r#"
        place="box:r/$1/$1"
        ctl mkdir "box:r/$1"; echo one | ctl write "$place"; ctl edit "$place" --old one --new two
        ctl search two "box:r/$1" --replace three --write; test "$(ctl read "$place")" = three
        ctl stage "$place"; ctl exec box:r -- git diff --cached --no-renames >diff; ctl unstage "$place"
        ctl undo "$place" last; ctl stat "$place"; ctl list "box:r/$1"; ctl changes "$place"
        ctl exec "box:r/$1" -- test -f "./$1"; ctl job wait $(ctl job start "box:r/$1" -- test -f "./$1")
        ctl copy "$place" "./$1"; ctl move "./$1" "box:r/$1/moved"; test "$(ctl read "box:r/$1/moved")" = two
        ctl delete "$place"; ctl patch box:r <diff; test "$(ctl read "$place")" = three; ctl delete "box:r/$1""#;
    let longest = [b'x'; 255];
    for name in [
        &b"a b"[..],
        b"it's \"q\"",
        b"$(touch pwned)",
        b"#%20:x",
        b"two\nlines",
        b"-rf",
        b"latin\xe9",
        b"[id].tsx",
        &longest,
    ] {
        Run::of(lab.command("sh").args(["-ec", script, "sh"]).arg(OsStr::from_bytes(name))).ok();
    }
    assert_eq!(lab.remote.sh("ls . r") + &lab.sh("ls"), ".:\nr\n\nr:\ndiff\n");
}

/// A server whose `stick` is exFAT: it folds case, and has no links, modes or safe renames.
struct Stick(Lab);

impl Stick {
    fn new() -> Self {
        let prepare = "truncate -s 16M ../image; mkfs.exfat ../image >&2; mkdir stick
            mount -t exfat-fuse -o loop,uid=60123,gid=60123,allow_other ../image stick";
        Self(Lab::with(&ServerOptions { prepare, ..Default::default() }))
    }
}

impl Drop for Stick {
    fn drop(&mut self) {
        let (pid, home) = (self.0.remote.pid(), self.0.remote.home.display());
        self.0.run(&format!("nsenter --mount --target {pid} umount --lazy {home}/stick"));
    }
}

#[test]
fn a_destination_that_folds_case_is_detected_and_the_source_stays() {
    let lab = &Stick::new().0;
    lab.sh("mkdir -p d/sub dirs/A dirs/a; echo upper >d/A; echo lower >d/a; echo 1 >dirs/A/one; echo 2 >dirs/a/two");
    for sources in ["d", "dirs", "d/A d/a"] {
        let run = lab.ctl(&format!("move --yes {sources} box:stick/")).says("folds case");
        assert!(
            run.status != 0 && lab.sh("cat d/A d/a dirs/*/*") == "upper\nlower\n1\n2\n",
            "{run}"
        );
        lab.remote.sh("rm -rf stick/*");
    }
    // The same within one target, and where one of the names is there already.
    lab.sh("ctl copy d box:d; echo old | ctl write box:stick/d/a");
    for command in ["copy d box:stick/d", "move --yes box:d/A box:d/a box:stick/d/"] {
        lab.ctl(command).refuses("already-exists").says("folds case");
    }
    lab.ctl("copy d box:stick/new").exits(4).says("folds case");
    assert_eq!(
        lab.remote.sh("cat d/A d/a stick/d/a stick/new/a") + &lab.remote.litter(),
        "upper\nlower\nold\nupper\n"
    );

    // A mirror must not take the one spelling for what the source lacks.
    lab.sh("mkdir e; echo old >e/A");
    lab.ctl("copy --mirror --yes e box:stick/d").refuses("already-exists").says("another spelling");

    // Where case counts, the two are just two files.
    lab.ctl("copy d box:d").ok().says("2 unchanged");

    lab.remote.sh("git init -q stick/r");
    lab.sh("echo one | ctl write box:stick/r/f; ctl edit box:stick/r/f --old one --new two; ctl stage box:stick/r");
    assert_eq!(
        lab.remote.sh("cd stick/r; git show :f; ls .git | grep -c lock || true"),
        "two\n0\n"
    );
}

#[test]
fn a_tracked_file_in_another_spelling_is_not_untracked() {
    let lab = &Stick::new().0;
    lab.remote.sh(
        "git init -q stick/r; cd stick/r; mkdir d; echo 1 | tee f >d/g; git add .; git commit -qm x
         mv f x; mv x F; mv d y; mv y D",
    );
    for place in ["r", "r/F", "r/D", "r/D/g"] {
        lab.ctl(&format!("stage box:stick/{place}")).ok().says("nothing to stage");
    }
    lab.remote.sh("cd stick/r; echo 22 | tee f >d/new");
    lab.sh("ctl stage box:stick/r/F; ctl stage box:stick/r/D/new");
    assert_eq!(lab.remote.sh("git -C stick/r status -s"), "A  d/new\nM  f\n");
}

#[test]
fn a_patch_that_names_one_file_twice_changes_nothing() {
    let lab = &Stick::new().0;
    let patch = |directory: &str, [one, other]: [&str; 2]| {
        let first = format!("--- a/{one}\n+++ b/{one}\n@@ -1,2 +1,2 @@\n-1\n+first\n 2\n");
        let last = format!("--- a/{other}\n+++ b/{other}\n@@ -1,2 +1,2 @@\n 1\n-2\n+last\n");
        lab.write("work/diff", first + &last);
        lab.ctl(&format!("patch box:{directory} <diff"))
    };
    lab.remote.sh("mkdir stick/d d D; seq 2 | tee stick/a stick/d/f a A d/f D/f >one; ln one two");
    for names in [["a", "A"], ["d/f", "D/f"]] {
        patch("stick", names).refuses("overlap").says("folds case");
        patch("", names).ok();
    }
    patch("", ["one", "two"]).refuses("overlap").says("hard links");
    assert_eq!(lab.remote.sh("cat stick/a stick/d/f one"), "1\n2\n".repeat(3));
    assert_eq!(lab.remote.sh("cat a A d/f D/f"), "first\n2\n1\nlast\n".repeat(2));
}

#[test]
fn an_account_that_the_helper_cannot_look_up_works() {
    // As with LDAP: sshd has found it, and /etc/passwd does not have it.
    let prepare = "chmod 666 /etc/passwd; printf '#!/bin/sh\\n: >/etc/passwd; exec sh \"$@\"' >../shell; chmod +x ../shell
        sed \"s|/bin/sh$|$(dirname $PWD)/shell|\" /etc/passwd >../listed; cat ../listed >/etc/passwd";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.sh("echo text | ctl write box:~/f; ctl search text box:; ctl delete box:f; ctl job wait $(ctl job start box -c 'test ! -s /etc/passwd')");
    lab.ctl(&format!("read process:box:{}", lab.helper_pid("box"))).ok().says("user       60123");
}
