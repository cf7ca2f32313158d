//! Repeated searches, which must find what a plain scan does.

mod random;

use std::io::Write;

use longreach::{Client, Filter, Report, SearchItem, SearchOptions, SearchSummary, parse_query};
use longreach_lab::{Lab, ServerOptions, wait_until};

use crate::Mapping;

/// A library client, which says how many files the index has ruled out.
struct Searcher {
    client: Client,
    runtime: tokio::runtime::Runtime,
}

impl Searcher {
    fn new(lab: &Lab) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: lab.client().at("box").unwrap().build(), runtime }
    }

    fn helper_pid(&self) -> u32 {
        // With a connection open, `connect` makes no login of its own.
        self.runtime.block_on(self.client.stat(&"box:".parse().unwrap())).unwrap();
        self.runtime.block_on(self.client.connect(&"box:".parse().unwrap())).unwrap().pid
    }

    /// Sorted lines in the form of `ctl` and ripgrep.
    fn search(
        &self,
        query: &str,
        place: &str,
        options: &SearchOptions,
    ) -> (Vec<String>, SearchSummary) {
        let query = parse_query(query).unwrap();
        let names = options.report == Report::Name || query.is_for_names();
        let (mut search, mut file, mut lines) = (
            self.client.search(&query, &[place.parse().unwrap()], options),
            String::new(),
            Vec::new(),
        );
        while let Some(item) = self.runtime.block_on(search.next()).unwrap() {
            match item {
                SearchItem::File(location) if names => lines.push(location.to_string()),
                SearchItem::File(location) => file = location.to_string(),
                SearchItem::Line(line) => lines.push(format!(
                    "{file}:{}:{}",
                    line.number,
                    String::from_utf8_lossy(&line.text)
                )),
                SearchItem::Count(count) => lines.push(format!("{file}:{count}")),
                SearchItem::Note(note) => lines.push(format!("note: {note}")),
                _ => {}
            }
        }
        lines.sort();
        (lines, search.summary())
    }

    /// The files below `place` that hold `needle`.
    #[track_caller]
    fn finds(&self, place: &str, files: &[&str]) -> SearchSummary {
        let (found, summary) = self.search(
            "needle",
            place,
            &SearchOptions { report: Report::Name, ..Default::default() },
        );
        assert_eq!(found, files);
        summary
    }

    /// Searches until the index rules out all but `unvouched` files.
    #[track_caller]
    fn warm(&self, place: &str, unvouched: u64) {
        wait_until("the index is warm", || {
            let summary = self.search("nowhere to be found", place, &SearchOptions::default()).1;
            summary.files_ruled_out > 0
                && summary.files_ruled_out + unvouched == summary.files_searched
        });
    }
}

const TREE: &str =
    "mkdir -p t/a/b t/c; for name in one a/two a/b/three c/four; do echo hay >t/$name; done";

#[test]
fn a_search_sees_each_change_that_has_ended() {
    let lab = Lab::default();
    let (searcher, sh) = (Searcher::new(&lab), |script| lab.remote.sh(script));
    sh(TREE);
    assert_eq!(searcher.finds("t", &[]).files_ruled_out, 0);
    let after = |script, files: &[&str]| {
        searcher.warm("t", 0);
        sh(script);
        searcher.finds("t", files)
    };
    assert_eq!(after("echo needle >t/a/two", &["t/a/two"]).files_ruled_out, 3);
    assert_eq!(searcher.finds("t/a", &["t/a/two"]).files_ruled_out, 1);
    assert_eq!(
        searcher
            .search("needle", "t", &SearchOptions { no_index: true, ..Default::default() })
            .1
            .files_ruled_out,
        0
    );
    after("mv t/a t/c/moved", &["t/c/moved/two"]);
    after("echo two >.ignore", &[]);
    after("echo '!two' >t/c/.ignore", &["t/c/moved/two"]);
    after(
        "rm .ignore t/c/.ignore; cd t; git init -q; git add .; git commit -qm one; echo two >>.git/info/exclude",
        &[],
    );
    after(
        "cd t; : >.git/info/exclude; git checkout -qb other; git rm -q c/moved/two; echo needle >one; git commit -qam two",
        &["t/one"],
    );
    after("git -C t checkout -q -", &["t/c/moved/two"]);
    after("mkdir -p .config/git; echo moved/ >.config/git/ignore", &[]);
    after("echo >other; git config --global core.excludesFile ~/other", &["t/c/moved/two"]);
    after("chmod 0 t/c", &["note: t/c: cannot read it: Permission denied"]);
    sh("chmod 755 t/c");
    after(
        "chmod 644 t/c/moved/b",
        &["note: t/c/moved/b/three: cannot read it: Permission denied", "t/c/moved/two"],
    );
    sh("chmod 755 t/c/moved/b");
    after("mv t old; mkdir t; echo needle >t/new; echo hay >t/log", &["t/new"]);

    let mut log = std::fs::File::options().append(true).open(lab.remote.path("t/log")).unwrap();
    searcher.warm("t", 0);
    log.write_all(b"needle").unwrap();
    searcher.finds("t", &["t/log", "t/new"]);

    // Two files in turn, since equal events are merged.
    searcher.warm("t", 0);
    let mut files = [log, std::fs::File::create(lab.remote.path("t/busy")).unwrap()];
    let room: usize = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    (0..room + 1).for_each(|turn| files[turn % 2].write_all(b"\n").unwrap());
    sh("echo needle >t/after");
    assert_eq!(searcher.finds("t", &["t/after", "t/log", "t/new"]).files_ruled_out, 0);
    searcher.warm("t", 0);
}

#[test]
fn what_cannot_be_vouched_for_is_read() {
    let prepare =
        "truncate -s 16M ../image; mkfs.exfat ../image >&2; mkdir -p t/stick; chown 60123 t
        mount -t exfat-fuse -o loop,uid=60123,gid=60123,allow_other ../image t/stick";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    let (searcher, sh) = (Searcher::new(&lab), |script| lab.remote.sh(script));
    let as_root = |script| {
        lab.sh(&format!(
            "nsenter --mount --target {} sh -ec 'cd {}; {script}'",
            lab.remote.pid(),
            lab.remote.home.display()
        ))
    };
    sh(TREE);
    sh(
        "echo hay | tee t/stick/fuse outside >t/linked; ln t/linked other; echo needle | iconv -t UTF-16 >t/wide",
    );
    searcher.warm("t", 3);
    sh("echo needle >other");
    searcher.finds("t", &["t/linked", "t/wide"]);
    sh("rm t/linked t/wide; mkdir t/copy; ln t/one t/copy/one; echo needle >t/copy/one");
    searcher.finds("t", &["t/copy/one", "t/one"]);
    sh("rm -r t/copy t/one");
    searcher.warm("t", 1);
    sh("ln t/a/two t/brief; echo needle >t/brief; rm t/brief");
    searcher.finds("t", &["t/a/two"]);
    sh("echo hay >t/a/two");
    searcher.warm("t", 1);
    sh("ln t/a/two t/brief; echo needle >t/brief; mv t/brief moved-out");
    searcher.finds("t", &["t/a/two"]);
    sh("rm moved-out; echo hay >t/a/two; echo four >t/c/.ignore; echo needle >t/c/four");
    searcher.warm("t", 1);
    sh("ln t/c/.ignore t/.rules; : >t/.rules");
    searcher.finds("t", &["t/c/four"]);
    sh("echo hay >t/c/four");

    searcher.warm("t", 1);
    as_root("mount -t tmpfs none t/c; echo needle >t/c/mounted; mount --bind outside t/a/two");
    searcher.finds("t", &["t/c/mounted"]);
    searcher.warm("t", 2);
    sh("echo needle >outside");
    searcher.finds("t", &["t/a/two", "t/c/mounted"]);
    // The index holds nothing that would keep them busy.
    as_root("umount t/c t/a/two t/stick");
    searcher.finds("t", &[]);
}

#[test]
fn changes_without_an_event_are_found_by_the_next_check() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote.sh(&format!(r"{TREE}; printf '\221eedle' | tee t/closed >t/live"));
    let map = |name| {
        Mapping::of(
            &std::fs::File::options().read(true).write(true).open(lab.remote.path(name)).unwrap(),
        )
    };
    searcher.warm("t", 0);
    map("t/closed").flip();
    searcher.finds("t", &["t/closed"]);

    let mut live = map("t/live");
    live.flip();
    lab.remote.sh("ln t/one outside; echo needle >outside");
    wait_until("the check has come", || {
        searcher.search("needle", "t", &SearchOptions::default()).0.len() == 3
    });
}

#[test]
fn most_watches_are_left_to_others() {
    let prepare = "echo 8 >../limit; mount --bind ../limit /proc/sys/fs/inotify/max_user_watches";
    let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
    let searcher = Searcher::new(&lab);
    lab.remote.sh(TREE);
    searcher.warm("t", 2);
    lab.remote.sh("echo needle | tee t/a/b/three t/c/four; echo /t/c/four >.ignore");
    assert_eq!(searcher.finds("t", &["t/a/b/three"]).files_ruled_out, 2);
}

#[test]
fn a_large_change_is_listed_after_the_search_and_not_by_it() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote.sh(&format!(
        "{TREE}; for name in 1 2 3; do mkdir -p new/$name; (cd new/$name; seq 3000 | xargs touch); done"
    ));
    searcher.warm("t", 0);
    // The link is in what the search does not get to list.
    lab.remote.sh("mv new t; ln t/one t/new/3/link; echo needle >t/new/3/link");
    assert_eq!(searcher.finds("t", &["t/new/3/link", "t/one"]).files_ruled_out, 0);
    searcher.warm("t", 2);
    searcher.finds("t", &["t/new/3/link", "t/one"]);

    let names = || searcher.search("files:2999*", "t", &SearchOptions::default());
    wait_until_idle(searcher.helper_pid());
    assert_eq!(names().1.files_ruled_out, 9002);
    lab.remote.sh("echo 3/2999 >t/new/.ignore");
    let (found, summary) = names();
    assert_eq!((found.join(" "), summary.files_ruled_out), ("t/new/1/2999 t/new/2/2999".into(), 0));
    // Meanwhile a directory in it gets no index of its own.
    let below = || searcher.search("files:2999*", "t/new", &SearchOptions::default());
    wait_until("it has been listed", || below().1.files_ruled_out > 0);
    assert_eq!(below().0, found);
    assert_eq!(background_threads(searcher.helper_pid()).len(), 1);
}

#[test]
fn what_does_not_fit_the_control_groups_memory_is_read() {
    let ruled_out_under = |limit: u64, expected| {
        // The files of both versions, at the root, which is above every group.
        let prepare = &format!(
            "mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; mkdir memory
            echo {limit} | tee memory.max >memory/memory.limit_in_bytes
            printf 'anon 0\ntotal_rss 0\n' | tee memory.stat >memory/memory.stat)"
        );
        let lab = Lab::with(&ServerOptions { prepare, ..Default::default() });
        let searcher = Searcher::new(&lab);
        lab.remote.sh(TREE);
        // It comes last, and its filter in a block of 2 MiB.
        let mut random = fastrand::Rng::with_seed(9);
        let text: String = (0..60_000).map(|_| random.alphanumeric()).collect();
        lab.remote.sh(&format!("echo {text} >t/wide"));
        searcher.warm("t", 5 - expected);
        wait_until_idle(searcher.helper_pid());
        let summary = searcher.search("nowhere to be found", "t", &SearchOptions::default()).1;
        assert_eq!(summary.files_ruled_out, expected);
        lab.remote.sh("echo needle | tee -a t/wide >t/one");
        searcher.finds("t", &["t/one", "t/wide"]);
    };
    ruled_out_under(64 << 20, 5);
    ruled_out_under(4 << 20, 4);
}

/// Each of a process's threads that has the lowest priority: whether it sleeps, and how often it has run.
fn background_threads(pid: u32) -> Vec<(bool, String)> {
    let describe = |thread: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).ok();
        let (stat, status) = (read("stat")?, read("status")?);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let switches = status.lines().filter(|line| line.contains("ctxt_switches")).collect();
        (fields[16] == "19").then(|| (fields[0] == "S", switches))
    };
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(describe).collect()
}

fn wait_until_idle(pid: u32) -> Vec<(bool, String)> {
    let mut seen = Vec::new();
    wait_until("the index's thread sleeps", || {
        let earlier = std::mem::replace(&mut seen, background_threads(pid));
        seen == earlier && matches!(seen[..], [(true, _)])
    });
    seen
}

#[test]
fn an_index_comes_with_the_second_search_and_costs_nothing_between_searches() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote.sh(TREE);
    let (pid, files) = (searcher.helper_pid(), || lab.remote.sh("find . $TMPDIR -type f"));
    let before = files();
    searcher.finds("t", &[]);
    searcher.search("needle", "t", &SearchOptions { no_index: true, ..Default::default() });
    assert_eq!(background_threads(pid), []);

    searcher.warm("t", 0);
    assert_eq!(files(), before);
    let idle = wait_until_idle(pid);
    lab.remote.sh("echo needle >t/one; mv t/a t/moved; sleep 1");
    assert_eq!(background_threads(pid), idle);
    searcher.finds("t", &["t/one"]);
}

#[test]
fn a_search_without_a_match_counts_only_the_files_under_its_globs() {
    let lab = Lab::default();
    lab.remote.sh(TREE);
    // The index is there for the later ones.
    for _ in 0..8 {
        lab.terminal("search absent box:t -g two").finish().says("searched 1 file under");
    }
}

#[test]
fn names_are_ruled_out_by_the_globs_of_options_too() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote.sh(
        "mkdir -p t/src/deep t/doc; cd t; touch a.rs src/b.rs src/deep/c.txt doc/d.md .e.rs '#f'
        echo b.rs >.ignore",
    );
    let search = |place, globs: &[&str], include: &[&str], no_index| {
        let [globs, include] =
            [globs, include].map(|all| all.iter().map(|one| (*one).into()).collect());
        let filter = Filter { include, exclude: Vec::new() };
        searcher.search(
            "files:",
            place,
            &SearchOptions { globs, filter, no_index, ..Default::default() },
        )
    };
    wait_until("the index serves", || search("t", &["*.rs"], &[], false).1.files_ruled_out > 0);
    let cases: [(_, &[_], &[_], _, _); 8] = [
        ("t", &["*.rs"], &[], "t/.e.rs t/a.rs t/src/b.rs", true),
        ("t", &["*.md", "!src", "*.txt"], &[], "t/doc/d.md", true),
        ("t/src", &["t/src/deep/*"], &[], "t/src/deep/c.txt", false),
        ("t", &["!*.rs"], &[], "t/#f t/doc/d.md t/src/deep/c.txt", false),
        ("t", &["#f"], &[], "t/#f t/a.rs t/doc/d.md t/src/deep/c.txt", false),
        ("t", &[], &["#f", "*.md"], "t/#f t/doc/d.md", false),
        ("t", &[], &["src"], "t/src/deep/c.txt", true),
        ("t", &["!deep"], &["*.txt", "*.md"], "t/doc/d.md", true),
    ];
    for (place, globs, include, expected, rules_out) in cases {
        let [(found, summary), (plain, _)] =
            [false, true].map(|no_index| search(place, globs, include, no_index));
        assert_eq!([found.join(" "), plain.join(" ")], [expected; 2], "{globs:?} {include:?}");
        assert_eq!(summary.files_ruled_out > 0, rules_out, "{globs:?} {include:?}");
    }
}

#[test]
fn an_ignored_directory_that_is_made_anew_can_still_be_searched_by_name() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote
        .sh("mkdir -p t/build t/.cache; echo build >t/.ignore; echo hay >t/f; touch t/.was-file");
    let search = |place| searcher.search("needle", place, &SearchOptions::default());
    wait_until("the index serves", || search("t").1.files_ruled_out > 0);
    for place in ["t/build", "t/.cache", "t/.was-file"] {
        lab.remote.sh(&format!("rm -r {place}; mkdir {place}; echo needle >{place}/out"));
        assert_eq!(search(place).0, [format!("{place}/out:1:needle")]);
        assert_eq!(search("t").0, [""; 0]);
    }
}

#[test]
fn a_write_through_a_link_that_has_gone_is_seen() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    for script in [
        "ln one l; echo needle >l; echo hay >other; mv other l",
        "ln one l; echo needle >l; sed -i s/needle/hay/ l",
        "ln one a/b/l; echo needle >a/b/l; mv a/b .away",
        "mkdir new; ln one new/l; echo needle >new/l; rm -r new",
        "mkdir new; ln one new/l; echo needle >new/l; mv new .away",
        "rm -r c; mkdir c; ln one c/l; echo needle >c/l; rm -r c",
    ] {
        lab.remote.sh(&format!("rm -rf t/.away t/l; {TREE}"));
        searcher.warm("t", 0);
        wait_until_idle(searcher.helper_pid());
        lab.remote.sh(&format!("cd t; {script}"));
        searcher.finds("t", &["t/one"]);
    }

    lab.remote.sh(TREE);
    let mut open = std::fs::File::options().append(true).open(lab.remote.path("t/one")).unwrap();
    lab.remote.sh("ln t/one t/kept; rm t/one");
    searcher.warm("t", 0);
    lab.remote.sh("touch t/unrelated");
    open.write_all(b"needle").unwrap();
    searcher.finds("t", &["t/kept"]);
}

#[test]
fn a_global_rule_starts_at_the_directory_that_is_searched() {
    let lab = Lab::default();
    let searcher = Searcher::new(&lab);
    lab.remote.sh(&format!(
        "{TREE}; mkdir -p .config/git t/a/b/.git; echo '**/a/**' >.config/git/ignore; echo needle >t/a/b/f"
    ));
    searcher.warm("t", 0);
    searcher.finds("t/a/b", &["t/a/b/f"]);
}
