use longreach_lab::Lab;

fn plan_id(lab: &Lab, arguments: &str) -> String {
    let lines = lab.ctl(&format!("{arguments} --json")).exits(3).json();
    assert_eq!(lines[1]["error"]["code"], "approval-required");
    lines[0]["plan"]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_terminal_is_asked() {
    let lab = Lab::default();
    lab.remote.sh("mkdir d; echo 12345 >d/f");
    let plan = "plan: delete box:d (directory with 1 entry, 6 B): it is not in a Git project";
    for answer in ["n\n", "\n", "\x04"] {
        lab.terminal("delete box:d")
            .answer("Go ahead?", answer)
            .finish()
            .refuses("refused")
            .says(plan);
    }
    lab.terminal("delete box:d").answer("Go ahead?", "\x03").finish().refuses("cancelled");
    lab.run("echo y | ctl delete box:d").refuses("approval-required").says(plan);
    assert!(lab.remote.has("d/f"));
    lab.terminal("delete box:d").answer("Go ahead?", "y\n").finish().ok().says("deleted box:d");
    assert!(!lab.remote.has("d"));
}

#[test]
fn a_grant_is_for_one_use_of_exactly_one_plan() {
    let lab = Lab::default();
    lab.remote.sh("mkdir d; touch d/f");
    let approve =
        |id: &str| lab.terminal(&format!("approve {id}")).answer("Go ahead?", "y\n").finish().ok();
    let id = plan_id(&lab, "delete box:d");
    lab.run(&format!("echo y | ctl approve {id}")).refuses("approval-required");
    lab.terminal("approve 0123").finish().refuses("not-found");
    approve(&id).says("delete ssh://box/");

    // Neither another action nor other contents fit it.
    assert_ne!(plan_id(&lab, "move box:d got"), id);
    lab.remote.sh("touch d/new");
    let changed = plan_id(&lab, "delete box:d");
    approve(&changed);
    lab.sh("touch -d '16 minutes ago' ~/.local/state/longreach/plans/*.granted");
    assert_eq!(plan_id(&lab, "delete box:d"), changed);
    approve(&changed);
    lab.ctl("delete box:d").ok();
    assert!(
        !lab.remote.has("d")
            && !lab.home.join(format!(".local/state/longreach/plans/{changed}.granted")).exists()
    );
}

#[test]
fn a_change_while_the_user_thinks_voids_the_approval() {
    let lab = Lab::default();
    for command in ["delete box:d", "move box:d got", "move box:d box:renamed"] {
        for change in [
            "touch d/inner/new",
            "mv d/inner was; ln -s ../outside d/inner",
            "mv d was; ln -s outside d",
        ] {
            lab.remote.sh("rm -rf d was; mkdir -p d/inner outside; touch d/inner/f outside/f");
            let asking = lab.terminal(command).answer("Go ahead?", "");
            lab.remote.sh(change);
            asking.answer("Go ahead?", "y\n").finish().refuses("stale");
            assert!(lab.remote.has("outside/f") && lab.remote.has("d"), "{command}: {change}");
        }
    }
    assert_eq!(lab.sh("ls -A"), "");
}
