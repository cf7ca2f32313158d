//! What a newcomer types, and is told.

use longreach_lab::{Lab, Shape};

#[test]
fn a_bare_name_for_a_machine_is_a_target_even_under_at() {
    let lab = Lab::default();
    let _link = lab.link("far", &lab.remote, Shape::WAN);
    lab.sh("ctl job wait $(ctl job start box --name done -- true)");
    lab.ctl("--at box job list far").ok().says("job:ssh://far/done");
}

#[test]
fn a_replacement_does_not_take_the_short_flag_of_a_dry_run() {
    let lab = Lab::default();
    lab.remote.sh("echo old >f");
    lab.ctl("search old box:f --replace new --write -n").exits(2).says("cannot be used with");
    assert_eq!(lab.remote.sh("cat f"), "old\n");
}

#[test]
fn habits_from_other_tools_get_the_right_command() {
    let lab = Lab::default();
    lab.ctl("grep x box:").refuses("invalid-input").says("`ctl search QUERY PLACE`");
    lab.ctl("job kill box:x").refuses("invalid-input").says("`ctl job stop JOB`");
    lab.ctl("debug run").exits(2).says("Usage: ");
    lab.ctl("--at copy").exits(2).says("Usage: ctl [OPTIONS] <COMMAND>");
    lab.ctl("exec box ls").exits(125).says("[invalid-input]").says("then `--`");
    lab.ctl("fetch box").refuses("invalid-input").says("`ctl fetch TARGET URL`");
}

#[test]
fn a_forgotten_colon_is_pointed_out() {
    let lab = Lab::default();
    let note = "`box` is a path on this machine; the target is `box:`";
    lab.ctl("list box").refuses("not-found").says(note);
    lab.ctl("search x box").refuses("not-found").says(note);
    lab.sh("echo text >f");
    lab.ctl("copy f box").ok().says(note);
    assert_eq!(lab.ctl("search text box").ok().stderr, "");
}

#[test]
fn list_and_mkdir_take_several_places() {
    let lab = Lab::default();
    lab.ctl("mkdir box:a/one box:b/two").ok();
    assert_eq!(lab.ctl("list box:b box:a").ok().stdout, "box:b/two\nbox:a/one\n");
    lab.remote.sh("touch file");
    lab.ctl("mkdir box:c box:file/d").exits(4).says("created box:c").says("effect: partial");
}

#[test]
fn a_terminal_is_told_that_there_is_nothing() {
    let lab = Lab::default();
    lab.remote.sh("mkdir r; cd r; echo text >f; git init -q; git add .; git commit -qm start");
    lab.terminal("changes box:r").finish().ok().says("there are no changes");
    lab.terminal("search absent --replace x box:r").finish().exits(1).says("nothing to replace");
    assert_eq!(lab.ctl("changes box:r").ok().stderr, "");
}

#[test]
fn a_missing_job_is_missing_from_its_machine() {
    let lab = Lab::default();
    lab.ctl("job logs web").refuses("not-found").says("error: local: there is no job");
    lab.ctl("--at box job logs web").refuses("not-found").says("error: box: there is no job");
}

#[test]
fn arguments_are_named_as_in_the_usage() {
    let lab = Lab::default();
    for command in ["copy", "move", "search", "fetch", "forward"] {
        let help = lab.sh(&format!("ctl {command} -h"));
        let (usage, arguments) =
            help.split_once("Usage:").unwrap().1.split_once("Arguments:").unwrap();
        let names =
            arguments.split_whitespace().next().unwrap().trim_matches(['<', '>', '[', ']', '.']);
        assert!(names.split('|').all(|name| usage.contains(name)), "{help}");
    }
}
