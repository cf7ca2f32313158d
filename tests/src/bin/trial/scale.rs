//! The time and the helper's memory for a large tree and a large file, and for a quarter of each.

use std::path::{Path, PathBuf};
use std::time::Instant;

use longreach_lab::{Lab, peak_memory};

const MEMORY_LIMIT: u64 = 256_000_000;

/// A control group with [`MEMORY_LIMIT`], which also counts the kernel's caches.
struct Group(PathBuf);

impl Group {
    fn new() -> Self {
        let first_version = Path::new("/sys/fs/cgroup/memory");
        let (root, limit) = match first_version.exists() {
            true => (first_version, "memory.limit_in_bytes"),
            false => (Path::new("/sys/fs/cgroup"), "memory.max"),
        };
        // Below our own where that is allowed, so that its limits still hold.
        let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        let own =
            groups.lines().find_map(|line| line.split_once(":memory:/")).map_or("", |(_, own)| own);
        let group = Self(root.join(own).join(format!("longreach-trial-{}", std::process::id())));
        std::fs::create_dir(&group.0).unwrap();
        std::fs::write(group.0.join(limit), MEMORY_LIMIT.to_string()).unwrap();
        group
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        std::fs::remove_dir(&self.0).ok();
    }
}

const TREE: &[&str] = &[
    "move --yes tree box:tree",
    "copy box:tree back",
    "copy back box:tree",
    "list box:tree --depth 9",
    "search 'file 99999.' box:tree",
    "delete --yes box:tree",
];

const FILE: &[&str] =
    &["copy file box:file", "copy file box:file", "read box:file", "move box:file back"];

pub fn measure(files: u64, bytes: u64) {
    let (group, lab) = (Group::new(), Lab::default());
    println!("| Command | Input | A quarter | All | Helper's peak |\n|---|---|--:|--:|--:|");
    let table = |commands: &[&str], input: String, make: &dyn Fn(u64)| {
        let [quarter, all] = [4, 1].map(|divisor| {
            make(divisor);
            let results: Vec<_> =
                commands.iter().map(|command| run(&lab, &group, command)).collect();
            lab.sh("if [ -e file ]; then cmp file back; fi; rm -rf tree file back");
            results
        });
        for (command, ((quarter, _), (all, peak))) in
            commands.iter().zip(quarter.into_iter().zip(all))
        {
            println!(
                "| `{command}` | {input} | {quarter:.1} s | {all:.1} s | {} MB |",
                peak / 1_000_000
            );
        }
    };
    if files > 0 {
        table(TREE, format!("{files} files"), &|divisor| {
            make_tree(&lab.work.join("tree"), files / divisor)
        });
    }
    if bytes > 0 {
        table(FILE, format!("{} GB", bytes as f64 / 1e9), &|divisor| {
            let mut random =
                std::io::Read::take(blake3::Hasher::new().finalize_xof(), bytes / divisor);
            let mut file = std::io::BufWriter::with_capacity(
                1 << 20,
                std::fs::File::create(lab.work.join("file")).unwrap(),
            );
            std::io::copy(&mut random, &mut file).unwrap();
        });
    }
}

/// The seconds and the peak memory, with a new helper under the limit.
fn run(lab: &Lab, group: &Group, arguments: &str) -> (f64, u64) {
    // What one command has left in the caches would help the next more, the smaller the input.
    lab.sh("sync; echo 3 >/proc/sys/vm/drop_caches");
    let helper = lab.helper_pid("box");
    std::fs::write(group.0.join("cgroup.procs"), helper.to_string()).unwrap();
    let start = Instant::now();
    lab.ctl(&format!("{arguments} >/dev/null")).ok();
    let result = (start.elapsed().as_secs_f64(), peak_memory(helper));
    eprintln!("{arguments}: {:.1} s, {} MB", result.0, result.1 / 1_000_000);
    lab.ctl("disconnect").ok();
    longreach_lab::wait_until("the helper has gone", || !longreach_lab::is_alive(helper));
    result
}

fn make_tree(root: &Path, files: u64) {
    for number in 0..files {
        let directory =
            root.join(format!("package-{}/module-{}", number / 10_000, number / 100 % 100));
        if number % 100 == 0 {
            std::fs::create_dir_all(&directory).unwrap();
        }
        std::fs::write(directory.join(format!("source-{number}.txt")), format!("file {number}.\n"))
            .unwrap();
    }
}
