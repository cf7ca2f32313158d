//! What a newcomer types, and is told.

use longreach_lab::Lab;

#[test]
fn a_bare_name_for_a_machine_is_a_target_even_under_at() {
    let lab = Lab::default();
    lab.ctl("--at box job list no-such-host.invalid").refuses("unknown-target");
    lab.ctl("--at box containers no-such-host.invalid").refuses("unknown-target");
}

#[test]
fn a_replacement_does_not_take_the_short_flag_of_a_dry_run() {
    let lab = Lab::default();
    lab.remote.sh("echo old >f");
    lab.ctl("search old box:f --replace new --write -n").exits(2).says("cannot be used with");
    assert_eq!(lab.remote.sh("cat f"), "old\n");
}
