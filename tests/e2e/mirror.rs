//! `copy --mirror`.

use longreach_lab::{Lab, ServerOptions, assert_same_tree, snapshot};

/// All that is below `d` on the target, but for directories.
fn files(lab: &Lab) -> String {
    lab.remote.sh("cd d; find . ! -type d -printf '%P\\n' | LC_ALL=C sort | xargs")
}

#[test]
fn the_removals_are_one_plan_and_nothing_happens_without_its_approval() {
    let lab = Lab::default();
    lab.sh(&format!(
        "{}; tree d; ctl copy d box:d; echo new >d/new",
        crate::AWKWARD_TREE.trim_end()
    ));
    lab.remote.sh("mkdir outside; echo x >outside/f; cd d; mkdir -p old/deep; echo x | tee stale old/deep/f 'a b/z' >../beside
        ln -s ../outside away; mkfifo pipe; chmod u+w read-only; echo x >read-only/f; chmod u-w read-only");
    let before = snapshot(&lab.remote.path("d"));
    let asked = lab.ctl("copy --mirror d box:d --json").exits(3).json();
    let steps = asked[0]["plan"]["steps"].as_array().unwrap();
    let names: Vec<_> = steps
        .iter()
        .map(|step| step["place"].as_str().unwrap().rsplit_once("/d/").unwrap().1)
        .collect();
    assert_eq!(names, ["a%20b/z", "away", "old", "pipe", "read-only/f", "stale"]);
    lab.ctl("copy --mirror d box:d -n")
        .ok()
        .says("would ask to delete box:d/old (directory with 2 entries")
        .says("8 removed");
    assert_eq!(snapshot(&lab.remote.path("d")), before);

    // An approval is for exactly what was shown.
    let approve = || {
        let plan = lab.ctl("copy --mirror d box:d --json").exits(3).json();
        let id = plan[0]["plan"]["id"].as_str().unwrap();
        lab.terminal(&format!("approve {id}")).answer("[y/N]", "y\n").finish().ok();
    };
    approve();
    lab.remote.sh("echo x >d/old/deep/later");
    lab.ctl("copy --mirror d box:d").refuses("approval-required");
    approve();
    lab.ctl("copy --mirror d box:d").ok().says("deleted box:d/stale (file").says("9 removed");
    assert_same_tree(&lab.work.join("d"), &lab.remote.path("d"));
    assert!(lab.remote.has("outside/f") && lab.remote.has("beside"));

    // With nothing to remove, there is nothing to ask.
    lab.sh("ctl copy --mirror d box:d; ctl copy --mirror box:d back; ctl copy --mirror d/new d/plain box:");
    for (from, to, result) in
        [("box:d", "back", lab.work.join("back")), ("box:d", "box:e", lab.remote.path("e"))]
    {
        lab.sh(&format!("ctl mkdir {to}/x/y; ctl copy --mirror --yes {from} {to}"));
        assert_same_tree(&lab.work.join("d"), &result);
    }
}

#[test]
fn what_is_left_out_stays_and_so_does_git() {
    let lab = Lab::default();
    // The source's rule for `.env` is above its root, and so never arrives.
    lab.sh("git init -q r; mkdir -p r/d/sub; echo .env >r/.gitignore; echo x | tee r/d/a.c >r/d/sub/b.c");
    let mirror = |options: &str| {
        lab.remote.sh(
            "rm -rf d; mkdir -p d/.git d/old/.git d/sub d/logs; cd d; echo '*.log' >logs/.gitignore
            touch .git/HEAD old/.git/HEAD old/.env old/c.c old/c.o sub/.env logs/x.log z.c",
        );
        lab.ctl(&format!("copy --mirror --yes r/d box:d {options}")).ok();
        files(&lab)
    };
    assert_eq!(mirror(""), ".git/HEAD a.c old/.git/HEAD sub/b.c\n");
    assert_eq!(
        mirror("--gitignore"),
        ".git/HEAD a.c logs/.gitignore logs/x.log old/.env old/.git/HEAD sub/.env sub/b.c\n"
    );
    assert_eq!(
        mirror("--exclude '*.o' --exclude logs/"),
        ".git/HEAD a.c logs/.gitignore logs/x.log old/.git/HEAD old/c.o sub/b.c\n"
    );
    assert_eq!(
        mirror("--include '*.c'"),
        ".git/HEAD a.c logs/.gitignore logs/x.log old/.env old/.git/HEAD old/c.o sub/.env sub/b.c\n"
    );
}

#[test]
fn a_link_that_stands_in_for_a_directory_that_is_left_out_stays() {
    let lab = Lab::default();
    lab.sh("mkdir -p d/uploads; echo uploads/ >d/.gitignore");
    for options in ["--gitignore", "--exclude uploads/"] {
        lab.remote.sh("rm -rf d; mkdir -p d/old; ln -s ../shared d/uploads; touch d/old/uploads");
        lab.ctl(&format!("copy --mirror --yes d box:d {options}")).ok();
        assert_eq!(files(&lab), ".gitignore uploads\n");
    }
}

#[test]
fn what_the_destination_ignores_survives_any_number_of_mirrors() {
    let lab = Lab::default();
    lab.remote.sh("mkdir -p d/uploads; echo uploads/ >d/.gitignore; touch d/uploads/photo d/stale");
    lab.sh(
        "mkdir -p d/uploads; for time in 1 2; do ctl copy --mirror --gitignore --yes d box:d; done",
    );
    assert_eq!(files(&lab), ".gitignore uploads/photo\n");
}

#[test]
fn nothing_is_removed_unless_all_of_the_source_was_read() {
    let lab = Lab::default();
    for damage in ["chmod 0 s/sub", "chmod 0 s/sub/f", "mkfifo s/pipe"] {
        lab.remote.sh(&format!(
            "chmod -R u+rwX .; rm -rf s; mkdir -p s/sub; echo x | tee s/sub/f >s/new; {damage}"
        ));
        lab.sh("rm -rf d; mkdir -p d/sub; echo x | tee d/sub/f >d/sub/stale");
        for (option, status) in [("--dry-run", 2), ("--yes", 4)] {
            let run = lab
                .ctl(&format!("copy --mirror {option} box:s d"))
                .exits(status)
                .says("nothing is removed");
            assert!(!run.stdout.contains("delete") && !run.stdout.contains("removed"), "{run}");
        }
        assert_eq!(lab.sh("cat d/sub/stale d/new"), "x\nx\n", "{damage}");
    }
    lab.ctl("copy --mirror --yes d box:s both/").refuses("invalid-input").says("one machine");
}

#[test]
fn no_mount_is_entered_and_what_is_protected_stays_so() {
    let prepare = "mkdir -p d/old/disk shared; echo x >shared/f; mount --bind shared d/old/disk; chown -R 60123 .";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.sh("mkdir d; echo x | ctl write box:d/old/stale; ctl copy --mirror --yes d box:d");
    assert_eq!(files(&lab), "old/disk/f\n");
    let above = lab.remote.home.parent().unwrap().display();
    lab.ctl(&format!("copy --mirror --yes d box:{above}"))
        .refuses("protected")
        .says("home directory");
}

#[tokio::test]
async fn a_hook_sees_each_removal_and_a_long_plan_fits() {
    let lab = Lab::default();
    lab.sh("mkdir d");
    lab.remote.sh("mkdir d; cd d; seq -f %0200g 9000 | xargs touch; mkdir uploads");
    let options = longreach::CopyOptions { mirror: true, ..Default::default() };
    let (from, to) = (["d".parse().unwrap()], "box:d".parse().unwrap());
    let guard = |removal: &longreach::Removal| match removal.location.path().ends_with("uploads") {
        true => Err("never".into()),
        false => Ok(()),
    };
    let client = lab
        .client()
        .removal_hook(guard)
        .approver(|plan| async move { plan.steps().len() == 9000 })
        .build();
    assert_eq!(
        client.copy(&from, &to, &options).await.unwrap_err().code(),
        longreach::Code::Refused
    );
    lab.remote.sh("rmdir d/uploads");
    assert_eq!(client.copy(&from, &to, &options).await.unwrap().counts.removed, 9000);
    assert_eq!(files(&lab), "\n");
}

#[test]
fn a_mirror_never_clears_out_the_home() {
    let lab = Lab::default();
    lab.remote.sh("touch mine");
    let home = lab.remote.home.display();
    lab.run(&format!("mkdir empty; ctl copy --mirror --yes empty box:{home}"))
        .refuses("protected")
        .says("home");
    assert!(lab.remote.has("mine") && lab.remote.has(".ssh"));
}
