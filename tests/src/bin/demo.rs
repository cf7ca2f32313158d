//! Shows the main job on two throwaway servers, with this repository's own source as the tree.

use std::path::Path;

use longreach_lab::{Lab, ServerOptions, assert_same_tree};

fn main() {
    let lab = Lab::default();
    let _second = lab.server("backup", &ServerOptions::default());
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().display();
    lab.sh(&format!("mkdir app; cd '{repository}'; cp -a README.md docs protocol helper controller \"$OLDPWD/app\""));
    println!("Two sshd servers are listening on loopback, as `box` and `backup`.");

    let show = |arguments: &str, status| {
        println!("\n$ ctl {arguments}");
        let ended = lab.command("sh").args(["-c", &format!("ctl {arguments}")]).status().unwrap();
        assert_eq!(ended.code(), Some(status), "the demo did not go as it should");
    };
    show("--version", 0);
    show("connect box", 0);
    show("copy app box:app", 0);
    show("copy app box:app", 0);
    show("search 'regex:fn (keep|serve)\\(' box:app --include '*.rs'", 0);
    show("read box:app/README.md --limit 3", 0);
    show("move box:app backup:app", 3);
    show("move box:app backup:app --yes", 0);
    show("copy backup:app restored", 0);
    assert_same_tree(&lab.work.join("app"), &lab.work.join("restored"));
    println!("(`restored` equals `app` in bytes, modes, times and links.)");
    show("edit backup:app/README.md --old '# Longreach' --new '# Renamed'", 0);
    show("delete backup:~", 2);
    show("delete backup:app --yes", 0);
    show("disconnect box --purge", 0);
}
