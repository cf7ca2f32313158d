//! `write`, `edit` and `undo PLACE last`.

use longreach::{Code, Edit, EditOptions, Place};
use longreach_lab::{Lab, ServerOptions, Shape};
use serde_json::json;

fn version(lab: &Lab, place: &str) -> String {
    lab.ctl(&format!("stat --json {place}")).ok().last_json()["version"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn write_creates_replaces_and_appends_under_its_guards() {
    let lab = Lab::default();
    let write = |text: &str, flags: &str| {
        lab.run(&format!("printf '{text}' | ctl write box:new/dir/f {flags}"))
    };
    let state = || lab.remote.sh("stat -c %a new/dir/f; cat new/dir/f");
    write("x", &format!("--expect {}", "0".repeat(32))).refuses("stale").says("no longer exists");
    write("x", "--dry-run").ok().says("+x");
    assert!(!lab.remote.has("new"));

    let first =
        write("one\\n", "--create --json").ok().last_json()["version"].as_str().unwrap().to_owned();
    assert_eq!((state(), &first), ("644\none\n".into(), &version(&lab, "box:new/dir/f")));
    write("two", "--create").refuses("already-exists");
    write("one\\n", "").ok().says("is unchanged");
    write("two\\n", &format!("--append --mode 600 --expect {first}"))
        .ok()
        .says("changed box:new/dir/f");
    write("late", &format!("--expect {first}"))
        .refuses("stale")
        .says(&version(&lab, "box:new/dir/f"));
    write("late", "--expect 12").refuses("invalid-input");
    assert_eq!(state(), "600\none\ntwo\n");
    write("", "").ok();
    assert_eq!((state(), lab.remote.litter()), ("600\n".into(), String::new()));

    lab.remote.sh("mkfifo fifo; git init -q repo");
    for (place, code) in [
        ("new", "wrong-kind"),
        ("fifo", "wrong-kind"),
        ("other/", "wrong-kind"),
        ("/etc/new", "permission-denied"),
        ("repo/.git/hooks/x", "protected"),
    ] {
        lab.ctl(&format!("write box:{place}")).refuses(code);
    }
    lab.ctl("mkdir box:repo/.git/new").refuses("protected");
}

#[test]
fn an_edit_shows_its_diff_and_is_all_or_nothing() {
    let lab = Lab::default();
    lab.remote
        .sh(r"printf 'caf\351\r\nport = 80\r\nhost = a\r\nhost = b' >f; touch -d 2020-01-01 f");
    let content = || lab.ctl("read box:f").ok().bytes;
    let original = content();
    lab.ctl("edit box:f --old host --new x").refuses("ambiguous").says("lines 3, 4");
    lab.ctl("edit box:f --old 'port = 81' --new x")
        .refuses("no-match")
        .says("nearest is at line 2");
    lab.ctl("edit box:f --old 80 --new 81 --old missing --new x")
        .refuses("no-match")
        .says("edit 2: ");
    lab.ctl("edit box:f --old 80 --new 81 --old x").refuses("invalid-input");
    lab.ctl("edit box:missing --old a --new b").refuses("not-found");
    let shown = lab.ctl("edit box:f --old 80 --new -1 --dry-run").ok().bytes;
    let expected = b"--- box:f\n+++ box:f\n@@ -1,4 +1,4 @@\n caf\xe9\r\n-port = 80\r\n+port = -1\r\n host = a\r\n host = b\n\\ No newline at end of file\n";
    assert_eq!(
        (shown.escape_ascii().to_string(), content()),
        (expected.escape_ascii().to_string(), original)
    );

    // The same size and time do not hide a change.
    let old = version(&lab, "box:f");
    lab.remote.sh("sed -i s/80/90/ f; touch -d 2020-01-01 f");
    lab.ctl(&format!("edit box:f --old port --new x --expect {old}")).refuses("stale");

    lab.sh(r"printf '\357\273\27790\nhost' >old; printf '91\nnew\nhost' | ctl edit box:f --old-file old --new-file -");
    let line = lab
        .ctl("edit box:f --old host --new name --old name --new Name --all --json")
        .ok()
        .last_json();
    assert_eq!(
        (&line["replacements"], &line["version"]),
        (&json!(4), &json!(version(&lab, "box:f")))
    );
    assert_eq!(content(), b"caf\xe9\r\nport = 91\r\nnew\r\nName = a\r\nName = b");
}

#[test]
fn a_file_keeps_all_but_its_text() {
    let prepare = "
        mkdir sealed; for file in theirs sealed/f bound under; do echo old >$file; done; chmod 666 theirs; chown 60123 sealed/f bound under
        mount --bind under bound";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.remote.sh("
        mkdir inheriting; for file in plain linked real inheriting/f read-only; do echo old >$file; done
        ln linked other-name; ln -s real link; chmod 444 read-only; chmod 2750 plain; chmod 6755 linked
        setfacl -m u:7:r plain; setfattr -n user.note -v kept plain; setfacl -d -m u:8:rw inheriting");
    for (file, in_place) in [
        ("plain", false),
        ("inheriting/f", false),
        ("link", false),
        ("linked", true),
        ("theirs", true),
        ("sealed/f", true),
        ("bound", true),
    ] {
        let facts = || {
            lab.remote.sh(&format!(
                "stat -c '%F %a %u %g %h' {file}; stat -L -c %a {file}; getfattr -d -m - {file}"
            ))
        };
        let (before, inode) = (facts(), || lab.remote.sh(&format!("stat -L -c %i {file}")));
        let old_inode = inode();
        let line = lab
            .ctl(&format!("edit box:{file} --old old --new 'much longer' --json"))
            .ok()
            .last_json();
        assert_eq!(
            (&line["in_place"], inode() == old_inode, facts()),
            (&json!(in_place), in_place, before.clone()),
            "{file}"
        );
        assert_eq!(lab.remote.sh(&format!("cat {file}")), "much longer\n");
        lab.ctl(&format!("undo box:{file} last")).ok();
        assert_eq!(
            (lab.remote.sh(&format!("cat {file}")), facts()),
            ("old\n".into(), before),
            "{file}"
        );
    }
    lab.ctl("edit box:linked --old old --new new").ok().says("written in place");
    assert_eq!(lab.remote.sh("cat other-name") + &lab.remote.litter(), "new\n");

    // Root is refused too.
    lab.ctl("edit box:read-only --old old --new new")
        .refuses("permission-denied")
        .says("read-only");
    lab.ctl(&format!("write {}/read-only", lab.remote.home.display())).refuses("permission-denied");
}

#[test]
fn a_full_disk_leaves_the_file_whole() {
    let prepare = "mkdir small; mount -t tmpfs -o size=64k,uid=60123 none small";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    lab.remote.sh("cd small; echo old | tee plain >linked; ln linked again");
    for arguments in ["plain", "linked", "plain --append", "new/dir/f"] {
        lab.run(&format!("seq 100000 | ctl write box:small/{arguments}")).refuses("no-space");
        assert_eq!(
            lab.remote.sh("cd small; ls -A; cat plain linked"),
            "again\nlinked\nplain\nold\nold\n"
        );
    }
}

#[tokio::test]
async fn writers_take_turns_across_connections() {
    let lab = Lab::default();
    lab.remote.sh("seq 100 139 >f; echo base >g");
    let clients = [lab.client().build(), lab.client().build(), lab.client().build()];
    let (file, contested): (Place, Place) = ("box:f".parse().unwrap(), "box:g".parse().unwrap());
    let (base, mut calls) =
        (clients[0].snapshot(&contested).await.unwrap(), tokio::task::JoinSet::new());
    for number in 100..140 {
        let (client, file, base) = (clients[number % 3].clone(), file.clone(), base.clone());
        calls.spawn(async move {
            client
                .edit(&file, &[Edit::new(number.to_string(), "done")], EditOptions::default())
                .await
                .unwrap();
            client
                .save(&base, number.to_string().as_bytes())
                .await
                .map(|_| number)
                .map_err(|error| error.code())
        });
    }
    let (won, lost): (Vec<_>, Vec<_>) = calls.join_all().await.into_iter().partition(Result::is_ok);
    assert_eq!(lost, [Err(Code::Stale); 39]);
    assert_eq!(lab.remote.sh("uniq -c f; cat g"), format!("     40 done\n{}", won[0].unwrap()));
}

#[tokio::test]
async fn only_the_difference_travels() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, Shape::GIGABIT);
    lab.sh("head -c 23200000 /dev/urandom | base64 | sed '200000s/.*/the line/' >big; ctl copy big box:; ctl stat far:");
    let traffic = |script: &str| {
        link.round_trips(|| ());
        let before = link.bytes();
        lab.sh(script);
        link.bytes() - before
    };
    assert!(traffic("ctl edit far:big --old 'the line' --new 'another line'") < 4096);
    assert!(traffic("sed -i 's/^the line/a third/' big; ctl write far:big <big") < 4096);
    lab.sh("ctl read box:big | cmp - big");

    let (client, place) = (lab.client().build(), "box:big".parse().unwrap());
    let mut snapshot = client.snapshot(&place).await.unwrap();
    snapshot.location = client.stat(&"far:big".parse().unwrap()).await.unwrap().entry.location;
    let mut content = snapshot.content.clone();
    content.splice(1000..1003, *b"near the start");
    content.splice(30_000_000..30_000_000, *b"\nnear the end\n");
    link.round_trips(|| ());
    let before = link.bytes();
    client.save(&snapshot, &content).await.unwrap();
    assert!(link.bytes() - before < 4096 && client.read(&place).await.unwrap() == content);

    // Content that has nothing in common simply goes whole.
    lab.sh("seq 1000000 >other; ctl write far:big <other; ctl read box:big | cmp - other");
}

#[test]
fn text_has_a_limit_and_reading_has_none() {
    let lab = Lab::default();
    lab.remote.sh("truncate -s 33M big; printf '\\nlast\\n' >>big");
    lab.ctl("edit box:big --old last --new x").refuses("too-large").says("read --raw").says("copy");
    lab.ctl("write box:big").refuses("too-large");
    lab.run("head -c 33M /dev/zero | ctl write box:new").refuses("too-large").says("copy");
    let appended = lab
        .run(&format!(
            "echo more | ctl write box:big --append --json --expect {}",
            version(&lab, "box:big")
        ))
        .ok()
        .last_json();
    assert_eq!(
        (&appended["version"], &appended["undoable"]),
        (&json!(version(&lab, "box:big")), &json!(false))
    );
    assert_eq!(lab.ctl("read box:big --offset -2").ok().stdout, "last\nmore\n");
}

#[test]
fn the_last_change_is_taken_back_once_unless_the_file_has_changed() {
    let lab = Lab::default();
    lab.remote.sh("echo one >f; ln -s f link");
    lab.ctl("undo box:f last").refuses("not-found");
    lab.ctl("undo box:f").exits(2);
    for change in [
        "echo two | ctl write box:f --mode 555",
        "echo two | ctl write box:link --append",
        "ctl edit box:f --old one --new two",
        "ctl search one box:f --replace two --write",
    ] {
        lab.sh(&format!("{change}; ctl disconnect"));
        lab.ctl("undo box:link last").ok().says("-two");
        assert_eq!(lab.remote.sh("stat -c %a f; cat f"), "644\none\n", "{change}");
        lab.ctl("undo box:f last").refuses("not-found");
    }
    lab.sh("echo new | ctl write box:created/f; ctl undo box:created/f last");
    assert!(!lab.remote.has("created"));

    lab.sh("echo two | ctl write box:f");
    assert_eq!(
        lab.remote.sh("cd .local/state/longreach/undo; stat -c %a . * | uniq"),
        "700\n600\n"
    );
    lab.remote.sh("echo mine >f");
    lab.ctl("undo box:f last").refuses("stale");
    lab.remote.sh("echo two >f; touch -d '8 days ago' .local/state/longreach/undo/*");
    lab.ctl("undo box:f last").refuses("not-found");

    // Without a home that can be written, records go to the temp directory.
    lab.remote.sh("rm -r .local; touch .local");
    lab.sh("echo three | ctl write box:f; ctl undo box:f last");
    assert_eq!(lab.remote.sh("cat f"), "two\n");
}

#[test]
fn every_change_is_one_round_trip() {
    let lab = Lab::default();
    let link = lab.link(
        "far",
        &lab.remote,
        Shape { round_trip: std::time::Duration::from_millis(200), ..Shape::WAN },
    );
    lab.remote.sh("git init -q r; cd r; echo a | tee f >g; git add .; git commit -qm start");
    lab.ctl("stat far:").ok();
    for script in [
        "echo b | ctl write far:r/f",
        "ctl edit far:r/f --old b --new c",
        r"printf -- '--- a/f\n+++ b/f\n@@ -1 +1 @@\n-c\n+a b\n' | ctl patch far:r",
        "ctl search a far:r --replace x --write",
        "ctl undo far:r/g last",
        "ctl changes far:r",
        "ctl stage far:r",
        "ctl unstage far:r/f",
        "ctl search process:sshd far:",
    ] {
        assert_eq!(link.round_trips(|| drop(lab.sh(script))), 1, "{script}");
    }
}
