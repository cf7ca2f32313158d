//! What only the library offers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use longreach::{
    ChangeOptions, Code, Concern, CopyOptions, Effect, MoveOptions, Place, Query, SearchItem,
    SearchOptions,
};
use longreach_lab::{Lab, ServerOptions, assert_same_tree, wait_until};
use tokio::task::JoinSet;

fn place(text: &str) -> Place {
    text.parse().unwrap()
}

#[tokio::test]
async fn the_main_job_takes_one_login_and_no_holder() {
    let lab = Lab::default();
    lab.sh(&format!("{}\ntree original", crate::AWKWARD_TREE));
    let client = lab.client().approver(|_| async { true }).build();
    let report =
        client.copy(&[place("original")], &place("box:up"), &CopyOptions::default()).await.unwrap();
    assert_eq!((report.counts.files, report.counts.links), (15, 4));

    let mut search = client.search(
        &Query::Literal("199999".into()),
        &[place("box:up")],
        &SearchOptions::default(),
    );
    let Some(SearchItem::File(file)) = search.next().await.unwrap() else { panic!("no file") };
    assert_eq!(
        client.read(file.place()).await.unwrap(),
        std::fs::read(lab.work.join("original/numbers")).unwrap()
    );
    drop(search);

    client.move_to(&[place("box:up")], &place("back"), &MoveOptions::default()).await.unwrap();
    assert_same_tree(&lab.work.join("original"), &lab.work.join("back"));
    client.delete(&[place("back")], ChangeOptions::default()).await.unwrap();
    assert_eq!(client.stat(&place("box:up")).await.unwrap_err().code(), Code::NotFound);
    assert!(lab.remote.logins() == 1 && crate::holder::holders(&lab).is_empty());

    drop(client);
    let ended = tokio::task::spawn_blocking(move || {
        wait_until("the login ends", || lab.remote.logged("Disconnected from user") == 1)
    });
    ended.await.unwrap();
}

#[tokio::test]
async fn many_calls_share_one_connection() {
    let lab = Lab::default();
    lab.remote.sh("for n in $(seq 0 9); do echo $n >$n; done");
    let (client, mut calls) = (lab.client().build(), JoinSet::new());
    for number in 0..3000 {
        let client = client.clone();
        calls.spawn(async move {
            let (file, copy) =
                (place(&format!("box:{}", number % 10)), place(&format!("copies/{number}")));
            assert_eq!(client.read(&file).await.unwrap(), format!("{}\n", number % 10).as_bytes());
            if number % 100 == 0 {
                client.copy(&[file], &copy, &CopyOptions::default()).await.unwrap();
            }
        });
    }
    calls.join_all().await;
    assert_eq!((lab.remote.logins(), &*lab.sh("cat copies/* | uniq -c")), (1, "     30 0\n"));
}

#[tokio::test]
async fn first_calls_ask_openssh_once_for_all() {
    let lab = Lab::default();
    let (config, count) = (lab.ssh_config.display(), lab.work.join("count"));
    lab.sh(&format!("echo 'Match exec \"echo >>{}\"' >>{config}", count.display()));
    let (client, mut calls) = (lab.client().build(), JoinSet::new());
    for client in std::iter::repeat_n(client, 50) {
        calls.spawn(async move { client.stat(&place("box:/")).await.unwrap() });
    }
    calls.join_all().await;
    // The other is the login.
    assert_eq!(lab.sh("wc -l <count"), "2\n");
}

#[tokio::test]
async fn callers_that_wait_together_share_one_failed_login() {
    let lab =
        Lab::with(&ServerOptions { sshd_config: "PubkeyAuthentication no", ..Default::default() });
    let (client, root) = (lab.client().build(), place("box:/"));
    let results = tokio::join!(client.stat(&root), client.stat(&root), client.stat(&root));
    assert_eq!(
        [results.0, results.1, results.2].map(|result| result.unwrap_err().code()),
        [Code::LoginFailed; 3]
    );
    wait_until("the attempt is logged", || lab.remote.logged("authenticating user") > 0);
    assert_eq!(lab.remote.logged("authenticating user"), 1);
}

#[tokio::test]
async fn a_hook_sees_every_removal_and_nothing_overrides_it() {
    let lab = Lab::default();
    lab.remote.sh("mkdir uploads; touch uploads/f file other");
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let client = lab
        .client()
        .removal_hook(|removal| {
            if removal.location.path().ends_with("other") { Ok(()) } else { Err("not that".into()) }
        })
        .approver(move |_| std::future::ready(counter.fetch_add(1, SeqCst) < 9))
        .build();
    let yes = ChangeOptions { yes: true, ..Default::default() };
    for text in ["box:uploads", "box:file"] {
        let deleted = client.delete(&[place("box:other"), place(text)], yes).await.unwrap_err();
        let moved = client
            .move_to(&[place(text)], &place("got"), &MoveOptions::default())
            .await
            .unwrap_err();
        for error in [deleted, moved] {
            assert_eq!(
                (error.code(), error.effect(), error.to_string()),
                (Code::Refused, Effect::NotApplied, format!("{text}: refused: not that"))
            );
        }
    }
    assert_eq!(
        client
            .delete(&[place("box:~")], ChangeOptions { dry_run: true, yes: true })
            .await
            .unwrap_err()
            .code(),
        Code::Protected
    );
    client.delete(&[place("box:other")], ChangeOptions::default()).await.unwrap();
    assert_eq!((asked.load(SeqCst), &*lab.remote.sh("ls")), (0, "file\nuploads\n"));

    let error = lab
        .client()
        .build()
        .delete(&[place("box:uploads")], ChangeOptions::default())
        .await
        .unwrap_err();
    let removal = error.plan().unwrap().steps()[0].removal().unwrap();
    assert_eq!(
        (error.code(), removal.entries, removal.concern),
        (Code::ApprovalRequired, 2, Some(Concern::OutsideGitProject))
    );
}

#[test]
fn a_client_outlives_its_runtime_and_its_helper() {
    let lab = Lab::default();
    let client = lab.client().build();
    for name in ["box:first", "box:second"] {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
            async {
                assert!(client.create_dir_all(&place(name)).await.unwrap().1);
                longreach_lab::signal(
                    client.connect(&place(name)).await.unwrap().pid.into(),
                    nix::sys::signal::SIGKILL,
                );
                client.stat(&place(name)).await.unwrap();
            },
        );
    }
}

#[tokio::test]
async fn an_interrupted_call_returns_wherever_it_was() {
    let lab = Lab::default();
    // Comparing these takes minutes, and nothing is sent meanwhile.
    lab.remote.sh("mkdir a b; truncate -s 64M a/0; head -c 64M /dev/zero >b/0; for n in $(seq 2000); do ln a/0 a/$n; ln b/0 b/$n; done");
    let client = lab.client().approver(|_| std::future::pending()).build();
    client.stat(&place("box:")).await.unwrap();
    let interrupt = || async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        client.interrupt();
    };
    let (sources, destination, options) =
        ([place("box:a")], place("box:b"), CopyOptions::default());
    let (copied, ()) = tokio::join!(client.copy(&sources, &destination, &options), interrupt());
    assert_eq!(copied.unwrap_err().code(), Code::Cancelled);
    let options = ChangeOptions::default();
    let error = tokio::join!(client.delete(&sources, options), interrupt()).0.unwrap_err();
    assert_eq!((error.code(), error.effect()), (Code::Cancelled, Effect::NotApplied));
}

#[test]
fn a_call_costs_one_round_trip_and_so_do_many_at_once() {
    let lab = Lab::default();
    let link = lab.link("far", &lab.remote, longreach_lab::Shape::WAN);
    lab.remote.sh("echo one >f");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (client, [home, file]) =
        (lab.client().build(), ["far:", "far:f"].map(|text| text.parse::<Place>().unwrap()));
    let (edits, command) = ([longreach::Edit::new("one", "two")], longreach::Command::new("true"));
    runtime.block_on(client.output(&home, &command)).unwrap();
    let trips = [
        link.round_trips(|| drop(runtime.block_on(client.stat(&file)).unwrap())),
        link.round_trips(|| drop(runtime.block_on(client.read(&file)).unwrap())),
        link.round_trips(|| {
            drop(runtime.block_on(client.edit(&file, &edits, Default::default())).unwrap())
        }),
        link.round_trips(|| drop(runtime.block_on(client.output(&home, &command)).unwrap())),
    ];
    assert_eq!(trips, [1; 4]);

    let read = |_| {
        let (client, file) = (client.clone(), file.clone());
        async move { assert_eq!(client.read(&file).await.unwrap(), b"two\n") }
    };
    let all = async { (0..1000).map(read).collect::<tokio::task::JoinSet<_>>().join_all().await };
    let trips = link.round_trips(|| drop(runtime.block_on(all)));
    assert!(trips < 10, "{trips}");
}
