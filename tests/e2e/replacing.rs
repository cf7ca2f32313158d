use longreach::{Code, Effect, Query, ReplaceOptions};
use longreach_lab::{Lab, snapshot};

#[test]
fn a_replacement_is_previewed_and_then_written() {
    let lab = Lab::default();
    lab.remote.sh(r"git init -q p; cd p; echo skipped >.gitignore; echo 'get_a get_ab' | tee a.c skipped >b.h; ln a.c same.c
        printf '\357\273\277get_x\r\ncaf\351 get_y\r\n' >dos.txt; printf 'get_a\0' >binary");
    let (before, all) = (snapshot(&lab.remote.path("p")), || {
        lab.run(&format!("cd {}/p; cat *", lab.remote.home.display()))
            .bytes
            .escape_ascii()
            .to_string()
    });
    let preview =
        lab.ctl("search -w get_a box:p --replace '$x'").ok().says("2 matches in 2 files; --write");
    assert_eq!(
        preview.stdout,
        ["a.c", "b.h"]
            .map(|name| format!(
                "--- box:p/{name}\n+++ box:p/{name}\n@@ -1 +1 @@\n-get_a get_ab\n+$x get_ab\n"
            ))
            .concat()
    );
    for (arguments, code) in [
        ("-e '(a)' --replace '$1x'", "invalid-input"),
        ("files:a --replace x", "invalid-input"),
        ("'' --replace x", "invalid-input"),
    ] {
        lab.ctl(&format!("search {arguments} box:p --write")).refuses(code);
    }
    lab.ctl("search get_a box:p/binary --replace x --write").refuses("unsupported");
    lab.ctl("search GET_A box:p --replace x -i").ok();
    lab.ctl("search -e '\\r' box:p --replace '' --write").exits(1);
    lab.ctl("search absent box:p --replace x --write").exits(1);
    assert_eq!(snapshot(&lab.remote.path("p")), before);

    lab.ctl("search -e 'get_(?<name>\\w+)$' box:p box:p/b.h --replace '${name}_$$\n' --write")
        .ok()
        .says("changed box:p/dos.txt; 2 replacements");
    assert_eq!(
        all(),
        r"get_a ab_$\n\nget_a ab_$\n\nget_a\x00\xef\xbb\xbfx_$\r\n\r\ncaf\xe9 y_$\r\n\r\nget_a ab_$\n\nget_a get_ab\n"
    );
}

#[test]
fn many_files_are_replaced_and_one_that_cannot_be_is_named() {
    let lab = Lab::default();
    lab.remote.sh("mkdir p; cd p; for n in $(seq 300); do echo old $n >$n; done; chmod 444 77");
    lab.remote.sh("echo OLD >p/upper");
    let run = lab
        .ctl("search old box:p --replace new --write")
        .exits(4)
        .says("box:p/77: it is read-only")
        .says("effect: partial");
    assert_eq!(
        (run.stdout.lines().count(), &*lab.remote.sh("grep -rl old p"), &*lab.remote.litter()),
        (299, "p/77\n", "")
    );
}

#[tokio::test]
async fn a_file_that_changed_since_its_match_is_stale_and_stays() {
    let lab = Lab::default();
    lab.remote.sh("mkdir p; echo old | tee p/a >p/b");
    let (client, query, places) =
        (lab.client().build(), Query::Literal("old".into()), ["box:p".parse().unwrap()]);
    let preview = client.replace(&query, "new", &places, &ReplaceOptions::default()).await.unwrap();
    lab.remote.sh("echo old, and mine >p/b; echo old >p/unseen");
    let options = ReplaceOptions::default().confirming(&preview);
    let error = client.replace(&query, "new", &places, &options).await.unwrap_err();
    assert_eq!(
        (error.code(), error.effect(), error.location().unwrap().to_string()),
        (Code::Stale, Effect::Partial, "box:p/b".into())
    );
    assert_eq!((error.files().len(), &*lab.remote.sh("cat p/*")), (2, "new\nold, and mine\nold\n"));
}
